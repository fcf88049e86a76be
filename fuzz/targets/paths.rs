//! The client's path rules.
#![no_main]

use libfuzzer_sys::fuzz_target;
use pi_env_client::Host;
use pi_env_client::path::{Paths, text};
use pi_env_protocol::reply::Hello;

/// Hands over what follows the scheme unchecked, which is more than a real URL parser ever would.
struct LaxHost;

impl pi_env_client::Codec for LaxHost {}

impl Host for LaxHost {
    fn random(&self) -> u128 {
        0
    }

    fn parse_url(&self, url: &str) -> Option<(String, String)> {
        let (host, path) = url.strip_prefix("file://")?.split_once('/')?;
        Some((host.into(), format!("/{path}")))
    }
}

fuzz_target!(|input: (bool, &str, &str)| {
    let (windows, cwd, path) = (input.0, text(input.1), text(input.2));
    let (os, home) = if windows { ("windows", r"C:\Users\u") } else { ("linux", "/home/u") };
    let drive_cwds = vec![("D:".into(), r"D:\work".into())];
    let paths =
        Paths::new(&Hello { os: os.into(), home: home.into(), cwd: home.into(), drive_cwds, ..Hello::default() });
    let absolute = paths.absolute(&LaxHost, &cwd, &path);
    paths.basename(&paths.join(&[&cwd, &path]));
    paths.entry_prefix(&absolute);
    if !windows {
        assert!(absolute.starts_with(&text("/")));
        assert_eq!(paths.absolute(&LaxHost, &cwd, &absolute), absolute);
    }
});
