//! The listening sockets of macOS and Windows, from the `netstat` that both come with.

use std::net::IpAddr;

use pi_env_protocol::tools::ports::ListeningPort;

#[cfg(not(any(target_os = "linux", target_os = "android")))]
pub fn listening() -> pi_env_common::failure::Outcome<Vec<ListeningPort>> {
    use pi_env_common::failure::During;

    // On macOS, `-l` keeps IPv6 addresses whole. On Windows, `-o` adds the process.
    let (program, arguments): (_, &[&str]) =
        if cfg!(windows) { ("netstat", &["-ano"]) } else { ("/usr/sbin/netstat", &["-anl", "-p", "tcp"]) };
    let output = std::process::Command::new(program).args(arguments).output().during("spawn", program)?;
    Ok(String::from_utf8_lossy(&output.stdout).lines().filter_map(parse).collect())
}

/// Windows translates the names of states, so a listening socket is known by having no peer.
fn parse(line: &str) -> Option<ListeningPort> {
    let (local, pid) = match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["TCP", local, "0.0.0.0:0" | "[::]:0", .., pid] => (local.rsplit_once(':')?, pid.parse().ok()),
        ["tcp4", _, _, local, _, "LISTEN", ..] => (with_wildcard(local, "0.0.0.0")?, None),
        ["tcp6" | "tcp46", _, _, local, _, "LISTEN", ..] => (with_wildcard(local, "::")?, None),
        _ => return None,
    };
    let address: IpAddr = local.0.trim_matches(['[', ']']).split('%').next()?.parse().ok()?;
    Some(ListeningPort { port: local.1.parse().ok()?, address: address.to_string(), pid, name: None })
}

/// Splits macOS's `ADDRESS.PORT`, where `*` stands for `any`.
fn with_wildcard<'a>(local: &'a str, any: &'a str) -> Option<(&'a str, &'a str)> {
    local.rsplit_once('.').map(|(address, port)| (if address == "*" { any } else { address }, port))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(table: &str) -> Vec<(String, u16, Option<u32>)> {
        table.lines().filter_map(parse).map(|port| (port.address, port.port, port.pid)).collect()
    }

    #[test]
    fn the_table_of_windows_is_read_in_any_language() {
        let table = "
              Proto  Lokale Adresse         Remoteadresse          Status           PID
              TCP    0.0.0.0:135            0.0.0.0:0              ABHÖREN          1044
              TCP    127.0.0.1:5173         127.0.0.1:50112        HERGESTELLT      812
              TCP    [::1]:5173             [::]:0                 ABHÖREN          812
              UDP    0.0.0.0:500            *:*                                     3300";
        assert_eq!(found(table), [("0.0.0.0".into(), 135, Some(1044)), ("::1".into(), 5173, Some(812))]);
    }

    #[test]
    fn the_table_of_macos_is_read() {
        let table = "
            Proto Recv-Q Send-Q  Local Address          Foreign Address        (state)
            tcp4       0      0  127.0.0.1.3000         127.0.0.1.50112        ESTABLISHED
            tcp4       0      0  127.0.0.1.3000         *.*                    LISTEN
            tcp46      0      0  *.8080                 *.*                    LISTEN
            tcp6       0      0  fe80::1%lo0.631        *.*                    LISTEN";
        let expected = [("127.0.0.1", 3000), ("::", 8080), ("fe80::1", 631)];
        assert_eq!(found(table), expected.map(|(address, port)| (address.into(), port, None)));
    }
}
