//! The way into a holder's socket for the fuzz target `holder`.

use std::os::unix::net::UnixStream;
use std::sync::Arc;

use pi_env_common::launch;
use pi_env_protocol::tools::jobs::JobDefinition;

use super::{Output, Shared, launch_of, serve};

/// Starts a program that only waits, serves one connection to its holder until the peer has finished, and kills the
/// program. The job's log goes into the working directory.
pub fn serve_one_connection(connection: UnixStream, has_terminal: bool) {
    let definition = JobDefinition {
        cwd: "/".into(),
        argv: Some(vec!["/bin/sleep".into(), "60".into()]),
        terminal: has_terminal.then_some([80, 24]),
        ..JobDefinition::default()
    };
    let launch = launch_of(&definition).expect("the definition is valid");
    let (child, _pipes) = launch::spawn(&launch).expect("the host has `sleep`");
    let shared = Shared::new(child, Output::new(&definition));
    // A stream that is no sequence of frames ends the connection with an error, as it should.
    let _ = serve::serve(&Arc::new(connection), &shared);
    shared.child.kill_group();
}
