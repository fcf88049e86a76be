//! Asking a daemon to confine itself to a [`Root`], and refusing one that does not confirm it.

use std::path::Path;

use pi_env_protocol::confinement::{ROOT_VARIABLE, Root, STATE_DIR_VARIABLE};
use pi_env_protocol::reply::Hello;

use crate::{Code, Diagnosis, Target};

impl Target {
    /// The same target, whose daemons confine themselves to `root` if there is one, or else are not handed out.
    pub fn confined_to(mut self, root: Option<Root>) -> Self {
        if let Some(ssh) = self.ssh.as_mut().filter(|_| root.is_some()) {
            // The agent's keys could log in to the same host without the confinement.
            ssh.forward_agent = false;
        }
        self.root = root;
        self
    }

    /// The folder that its daemons are confined to.
    pub fn root(&self) -> Option<&Root> {
        self.root.as_ref()
    }

    /// What the daemon's environment needs for that.
    pub(crate) fn confinement_variables(&self, state_dir: &Path) -> Vec<(&'static str, String)> {
        let Some(root) = &self.root else { return Vec::new() };
        vec![(ROOT_VARIABLE, root.to_string()), (STATE_DIR_VARIABLE, state_dir.to_string_lossy().into_owned())]
    }

    /// Fails if the target has a root, and the daemon that sent `hello` is not confined to it.
    pub(crate) fn check_confirmation(&self, hello: &str) -> Result<(), Diagnosis> {
        let Some(root) = &self.root else { return Ok(()) };
        if serde_json::from_str::<Hello>(hello).is_ok_and(|hello| hello.root.as_deref() == Some(root.as_str())) {
            return Ok(());
        }
        let cause = "its daemon did not confirm it; this needs Linux 6.2 or later, and the daemon of this release";
        Err(self.cannot_confine(root, cause))
    }

    pub(crate) fn cannot_confine(&self, root: &Root, cause: &str) -> Diagnosis {
        let message = format!("cannot confine a session to {:?} on target {:?}: {cause}", root.as_str(), self.name());
        Diagnosis::new(Code::ConfinementUnavailable, message)
    }
}
