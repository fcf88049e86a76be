//! The address that ssh is given. A configured target's host is left to ssh; an enrolled target's is resolved first.

use super::{Ssh, Stop};
use crate::{Code, Diagnosis, enrolled};

impl Ssh<'_> {
    /// `stop` as it is to be dialled. Every connection that ssh makes takes its destination from here.
    pub(super) async fn resolve(&self, stop: &Stop) -> Result<Stop, Diagnosis> {
        let mut stop = stop.clone();
        let Some(enrolment) = &self.settings.enrolment else { return Ok(stop) };
        let mut addresses = self.addresses.lock().await;
        if addresses.is_empty() {
            *addresses = enrolled::resolve(&stop.address.host, &enrolment.rules).await?;
        }
        stop.address.host = addresses[0].to_string();
        // sshd's penalties are shared by all the names that lead to it.
        stop.server = format!("{} port {}", stop.address.host, stop.address.port.unwrap_or(22));
        Ok(stop)
    }

    /// Moves on to the host's next address, as ssh itself would, and says whether trying again can help.
    pub async fn try_next_address(&self, failure: &Diagnosis) -> bool {
        let mut addresses = self.addresses.lock().await;
        failure.code == Code::HostUnreachable && addresses.pop_front().is_some() && !addresses.is_empty()
    }
}
