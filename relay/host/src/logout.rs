//! Whether a host kills what a login leaves running, which would end jobs together with their ssh login.

use pi_env_protocol::reply::Exited;
use pi_env_protocol::request::{Exec, Request};

use crate::Daemon;
use crate::daemon::call;

/// Succeeds if systemd-logind kills this login's processes when it ends. The rules, and their order, are those of
/// logind.conf(5). Asking logind itself also covers drop-in files and a distribution's built-in default.
const KILLS_AT_LOGOUT: &str = r#"
[ -n "$XDG_SESSION_ID" ] || exit 1
setting() { busctl get-property org.freedesktop.login1 /org/freedesktop/login1 org.freedesktop.login1.Manager "$1"; }
user=$(id -un) && excluded=$(setting KillExcludeUsers) && only=$(setting KillOnlyUsers) || exit 1
[ "$excluded" != "as 0" ] || excluded='"root"'
case $excluded in *\""$user"\"*) exit 1 ;; esac
case $only in *\""$user"\"*) exit 0 ;; esac
[ "$only" = "as 0" ] && [ "$(setting KillUserProcesses)" = "b true" ]
"#;

impl Daemon {
    /// Advice, if the host is known to end jobs at logout. For a daemon that nobody else is using.
    pub async fn logout_warning(&mut self) -> Option<&'static str> {
        let argv = Some(["sh", "-c", KILLS_AT_LOGOUT].map(str::to_owned).to_vec());
        let request = Request::Exec(Exec { argv, cwd: "/".into(), inherit_env: true, ..Exec::default() });
        let exited: Exited = call(&mut self.stdin, &mut self.stdout, &request).await.ok()?.parse().ok()?;
        (exited.exit_code == 0).then_some(
            "this host kills a user's processes at logout (KillUserProcesses), so jobs end with their ssh login; add \
             the account to KillExcludeUsers in /etc/systemd/logind.conf",
        )
    }
}
