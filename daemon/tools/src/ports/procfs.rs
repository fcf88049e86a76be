//! The listening sockets of Linux, from `/proc`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::net::IpAddr;

use pi_env_common::failure::{During, Outcome};
use pi_env_protocol::tools::ports::ListeningPort;

/// `TCP_LISTEN`, as the tables spell it.
const LISTEN: &str = "0A";

pub fn listening() -> Outcome<Vec<ListeningPort>> {
    let mut by_inode = BTreeMap::new();
    for path in ["/proc/net/tcp", "/proc/net/tcp6"] {
        match File::open(path) {
            // A kernel without IPv6 has no second table.
            Err(error) if error.kind() == io::ErrorKind::NotFound && path.ends_with('6') => {}
            table => {
                // The kernel lists the listening sockets first, and a busy host has very many others.
                let lines = BufReader::new(table.during("open", path)?).lines().skip(1);
                by_inode.extend(lines.map_while(|line| parse(&line.ok()?)));
            }
        }
    }
    find_owners(&mut by_inode);
    Ok(by_inode.into_values().collect())
}

/// Gives the inode and the port of a row, if it is that of a listening socket.
fn parse(line: &str) -> Option<(u64, ListeningPort)> {
    let [_, local, _, LISTEN, _, _, _, _, _, inode, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    let (address, port) = local.split_once(':')?;
    // The address is printed as 32-bit words in the host's byte order.
    let mut bytes = Vec::new();
    for start in (0..address.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(address.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    }
    let address = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(four) => IpAddr::from(four),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(&bytes[..]).ok()?).to_canonical(),
    };
    let port = u16::from_str_radix(port, 16).ok()?;
    Some((inode.parse().ok()?, ListeningPort { port, address: address.to_string(), pid: None, name: None }))
}

/// Looks through the open files of the processes that this user may inspect. Of several that share a socket, the one
/// with the lowest id is named, which is normally their parent.
fn find_owners(by_inode: &mut BTreeMap<u64, ListeningPort>) {
    let mut unowned = by_inode.len();
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    for pid in processes.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok()) {
        if unowned == 0 {
            return;
        }
        let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
        for inode in descriptors.filter_map(|descriptor| socket_inode(&descriptor)) {
            if let Some(port) = by_inode.get_mut(&inode).filter(|port| port.pid.is_none()) {
                port.pid = Some(pid);
                port.name = program_name(pid);
                unowned -= 1;
            }
        }
    }
}

fn socket_inode(descriptor: &fs::DirEntry) -> Option<u64> {
    fs::read_link(descriptor.path()).ok()?.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
}

/// The file's name rather than `comm`, which is that of the main thread: newer versions of Node call it `MainThread`.
fn program_name(pid: u32) -> Option<String> {
    let program = fs::read_link(format!("/proc/{pid}/exe")).ok()?;
    Some(program.file_name()?.to_string_lossy().trim_end_matches(" (deleted)").to_owned())
}
