//! Paired devices: browsers that hold a lasting credential, and trade it for short tokens.
//!
//! A pairing link carries a code. The page makes up a credential and sends both to the relay, which from then on knows
//! the [`Device`] by the credential's hash. [`Devices`] has the rules, `store` the files and `routes` the HTTP side.
//! `docs/devices.md` is the manual.

pub mod routes;
mod store;

use std::io;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use pi_env_host::{Code, Root};

pub use self::store::{Access, Device, Served};
use self::store::{Link, Store, id_of};
use crate::auth::{Authority, Grants, new_secret, unix_time};
use crate::config::Config;
use crate::refusal::{Refusal, code};
use crate::targets;

pub const LINK_LIFE: Duration = Duration::from_secs(10 * 60);
/// A device is paired for this long after its last use.
const DEVICE_LIFE: Duration = Duration::from_secs(30 * 24 * 3600);
/// For one subject and target.
const MAX_DEVICES: usize = 100;
const MAX_OPEN_LINKS: usize = 20;
const MAX_NAME_BYTES: usize = 64;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'/').remove(b'~');

// `docs/devices.md` lists these codes.
const LINK_UNKNOWN: &str = "link_unknown";
const LINK_USED: &str = "link_used";
const LINK_EXPIRED: &str = "link_expired";
const NOT_PAIRED: &str = "not_paired";

/// The devices of a config's relays, or those of `up`. Every method may block on the state folder.
pub struct Devices {
    store: Store,
    authority: Authority,
    /// Set by `up` alone, whose target can be another at each start.
    served: OnceLock<Served>,
}

impl Devices {
    /// `up` may share its state folder with a config. Its devices are kept apart, since a target's name means something
    /// else to each.
    pub fn new(state_dir: &Path, authority: Authority) -> Self {
        let folder = if matches!(authority, Authority::Ephemeral(_)) { "up-devices" } else { "devices" };
        Self { store: Store::new(state_dir.join(folder)), authority, served: OnceLock::new() }
    }

    /// Says what this run of `up` serves. Call it before the first link is made.
    pub fn serve_only(&self, served: Served) {
        let _ = self.served.set(served);
    }

    /// Gives the code of a new link. Its device gets `name`, if there is one. `maker` is the id of the device that asks.
    pub fn make_link(&self, access: Access, name: Option<String>, maker: Option<String>) -> Result<String, Refusal> {
        let links = self.store.open_links(&access.target).map_err(unusable)?;
        if links.iter().filter(|link| link.access.subject == access.subject).count() >= MAX_OPEN_LINKS {
            let message = format!("there are {MAX_OPEN_LINKS} unused pairing links; use one, or wait ten minutes");
            return Err(Refusal::new(code::BUSY, message));
        }
        let access = Access { served: self.served.get().cloned(), ..access };
        let code = new_secret();
        let link = Link { access, name, maker, expires_at: (unix_time() + LINK_LIFE).as_secs() };
        self.store.add_link(&code, &link).map_err(unusable)?;
        Ok(code)
    }

    /// Pairs the holder of `credential`. The same request may come again, as after a lost answer.
    pub fn pair(&self, target: &str, code: &str, credential: &str, own_name: &str) -> Result<Device, Refusal> {
        let refuse = |code, cause: &str| Refusal::new(code, format!("this pairing link {cause}; get a new one"));
        let link = self.store.link(target, code).map_err(unusable)?;
        let link = link.ok_or_else(|| refuse(LINK_UNKNOWN, "is incomplete, old, or from another relay"))?;
        let id = id_of(credential);
        let used = || refuse(LINK_USED, "has been used already, and each works only once");
        match self.store.user_of_link(target, code).map_err(unusable)? {
            Some(user) if user == id => return self.find(target, &id).map_err(|_| used()),
            Some(_) => return Err(used()),
            None => {}
        }
        if link.expires_at <= unix_time().as_secs() {
            return Err(refuse(LINK_EXPIRED, "has expired, since each works for ten minutes"));
        }
        let is_maker_gone = link.maker.is_some_and(|maker| self.find(target, &maker).is_err());
        if is_maker_gone || self.is_revoked(&link.access).map_err(unusable)? {
            return Err(refuse(LINK_EXPIRED, "was made by someone whose access has ended"));
        }
        let others = self.keep_live(self.store.devices_of(target).map_err(unusable)?).map_err(unusable)?;
        if others.iter().filter(|other| other.access.subject == link.access.subject).count() >= MAX_DEVICES {
            let message = format!("{MAX_DEVICES} devices are paired; remove one with `pi-env-relay devices --remove`");
            return Err(Refusal::new(code::BUSY, message));
        }
        if !self.store.use_link(target, code, &id).map_err(unusable)? {
            return Err(used());
        }
        let name = unused_name(link.name.as_deref().unwrap_or(own_name), &others);
        self.store.add_device(id, name, link.access).map_err(unusable)
    }

    /// A short token for the holder of `credential`, which counts as a use of the device.
    pub fn mint_token(&self, config: &Config, target: &str, credential: &str) -> Result<String, Refusal> {
        let device = self.find(target, &id_of(credential))?;
        let (_, tokens_from) = targets::look_up(config, target)?;
        if device.access.issued_at < tokens_from {
            return Err(not_paired());
        }
        let root = self.root_for(&device.access)?;
        self.store.note_use(&device).map_err(unusable)?;
        let Access { subject, allow, .. } = &device.access;
        let terms = crate::auth::Terms {
            subject,
            target: Some(target),
            root: root.as_ref(),
            grants: Grants::from_names(allow),
            ttl: config.limits.device_token_ttl,
            device: Some(&device.id),
        };
        self.authority.mint(config, &terms).map_err(|error| unusable(io::Error::other(format!("{error:#}"))))
    }

    /// The device with this id, if it is still paired.
    pub fn find(&self, target: &str, id: &str) -> Result<Device, Refusal> {
        let found = self.store.device(target, id).and_then(|device| self.keep_live(Vec::from_iter(device)));
        found.map_err(unusable)?.pop().ok_or_else(not_paired)
    }

    /// Whether the device is known to be gone. A state folder that cannot be read at the moment ends nothing.
    pub fn is_removed(&self, target: &str, id: &str) -> bool {
        self.store.device(target, id).is_ok_and(|device| device.is_none())
    }

    /// Every paired device, by target and name.
    pub fn list(&self) -> io::Result<Vec<Device>> {
        let mut devices = self.keep_live(self.store.all_devices()?)?;
        devices.sort_by(|a, b| (&a.access.target, &a.name).cmp(&(&b.access.target, &b.name)));
        Ok(devices)
    }

    pub fn remove(&self, target: &str, id: &str) -> io::Result<()> {
        self.store.remove_device(target, id)
    }

    /// Removes a target's devices and links.
    pub fn remove_all_of(&self, target: &str) -> io::Result<()> {
        self.store.remove_target(target)
    }

    /// Removes those of `devices` that were revoked or have long been unused, and gives the others.
    fn keep_live(&self, devices: Vec<Device>) -> io::Result<Vec<Device>> {
        let mut live = Vec::new();
        for device in devices {
            let is_unused = device.last_used.elapsed().is_ok_and(|idle| idle > DEVICE_LIFE);
            if is_unused || self.is_revoked(&device.access)? {
                self.remove(&device.access.target, &device.id)?;
            } else {
                live.push(device);
            }
        }
        Ok(live)
    }

    fn is_revoked(&self, access: &Access) -> io::Result<bool> {
        Ok(self.authority.revoked_before(&access.subject)?.is_some_and(|before| access.issued_at < before))
    }

    /// A device gets no more than it was paired for, and no more than `up` serves now.
    fn root_for(&self, access: &Access) -> Result<Option<Root>, Refusal> {
        let refuse = |cause: &str| Refusal::new(NOT_PAIRED, format!("this device was paired {cause}; pair it again"));
        let mut root = access.root.as_ref();
        if let Some((now, then)) = self.served.get().zip(access.served.as_ref()) {
            if now.is_local != then.is_local {
                return Err(refuse("with another machine"));
            }
            if now.forwards_agent && !then.forwards_agent {
                return Err(refuse("without the use of your ssh agent"));
            }
            if root.zip(now.root.as_ref()).is_some_and(|(own, served)| own != served) {
                return Err(refuse("for another folder"));
            }
            root = root.or(now.root.as_ref());
        }
        root.map(|root| root.parse().map_err(|cause: String| unusable(io::Error::other(cause)))).transpose()
    }
}

/// A link to the IDE at `base`. The fields go in the fragment, which browsers send to no server.
pub fn ide_link(base: &str, fields: &[(&str, Option<&str>)]) -> String {
    let given = fields.iter().filter_map(|(name, value)| Some((name, (*value)?)));
    let pairs: Vec<_> = given.map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, ESCAPED))).collect();
    format!("{base}/#{}", pairs.join("&"))
}

/// Checks a device's name, which is printed on the operator's terminal.
pub fn parse_name(text: &str) -> Result<String, String> {
    let name = text.trim();
    if (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control) {
        return Ok(name.to_owned());
    }
    Err(format!("a device's name has 1 to {MAX_NAME_BYTES} bytes, and no control characters"))
}

fn unused_name(wanted: &str, others: &[Device]) -> String {
    let (mut name, mut number) = (wanted.to_owned(), 1);
    while others.iter().any(|other| other.name == name) {
        number += 1;
        name = format!("{wanted} {number}");
    }
    name
}

fn not_paired() -> Refusal {
    let message = "this device is no longer paired: it was removed, or not used for 30 days, or the relay now serves \
                   another machine; pair it again";
    Refusal::new(NOT_PAIRED, message)
}

fn unusable(error: io::Error) -> Refusal {
    tracing::error!(%error, "cannot use the devices in state_dir");
    Refusal::new(Code::StateUnusable.as_str(), "the relay cannot use its `state_dir`; its log has the cause")
}
