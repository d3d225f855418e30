//! What every host is asked for, as the driver's configuration.

use std::path::PathBuf;
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::ChannelBinding;

use super::host::Host;
use crate::db::url::{UrlSettings, passfile};
use crate::error::{Error, Result};

const CHANNEL_BINDINGS: &[(&str, ChannelBinding)] =
    &[("disable", ChannelBinding::Disable), ("prefer", ChannelBinding::Prefer), ("require", ChannelBinding::Require)];

pub(super) struct Login {
    /// Has no host.
    config: Config,
    /// `None` where a password is given.
    passfile: Option<PathBuf>,
}

impl Login {
    pub fn new(settings: &UrlSettings) -> Result<Self> {
        let user = match settings.get("user") {
            Some(user) => user.into(),
            None => whoami::username().map_err(|_| Error::invalid("the connection string must name a user"))?,
        };
        let application = settings.get("application_name").or(settings.get("fallback_application_name"));
        let mut config = Config::new();
        config.user(&user).dbname(settings.get("dbname").unwrap_or(&user));
        config.application_name(application.unwrap_or("graph-once"));
        config.channel_binding(settings.choice("channel_binding", CHANNEL_BINDINGS)?.unwrap_or(ChannelBinding::Prefer));
        if let Some(options) = settings.get("options") {
            config.options(options);
        }
        if let Some(password) = settings.get("password") {
            config.password(password);
        }
        set_timers(&mut config, settings)?;
        let passfile = settings.file("passfile", ".pgpass").filter(|_| config.get_password().is_none());
        Ok(Self { config, passfile })
    }

    pub fn connect_timeout(&self) -> Duration {
        self.config.get_connect_timeout().copied().unwrap_or(Duration::MAX)
    }

    /// Reads the password file anew, since its passwords may be short-lived.
    pub fn config_for(&self, host: &Host) -> Config {
        let mut config = self.config.clone();
        match host.socket_folder() {
            #[cfg(unix)]
            Some(folder) => config.host_path(folder),
            // The driver would take a folder for a socket, in spite of the address.
            _ => config.host(host.name.trim_start_matches('/')),
        };
        config.port(host.port);
        if let Some(address) = host.address {
            config.hostaddr(address);
        }
        let [dbname, user] = [self.config.get_dbname(), self.config.get_user()].map(Option::unwrap_or_default);
        let login = [host.name_in_passfile(), &host.port.to_string(), dbname, user];
        if let Some(password) = self.passfile.as_ref().and_then(|file| passfile::look_up(file, login)) {
            config.password(password);
        }
        config
    }
}

/// The default keepalives notice a dead server in a minute. `tcp_user_timeout` has no default, since it also
/// cuts off a live server that reads no further while it waits for a lock.
fn set_timers(config: &mut Config, settings: &UrlSettings) -> Result<()> {
    // Zero or less leaves it to the system.
    let positive = |name, default| -> Result<_> {
        Ok(u32::try_from(settings.number(name)?.unwrap_or(default)).ok().filter(|number| *number > 0))
    };
    if let Some(seconds) = positive("connect_timeout", 5)? {
        config.connect_timeout(Duration::from_secs(seconds.into()));
    }
    if let Some(milliseconds) = positive("tcp_user_timeout", 0)? {
        config.tcp_user_timeout(Duration::from_millis(milliseconds.into()));
    }
    config.keepalives(settings.number("keepalives")? != Some(0));
    if let Some(seconds) = positive("keepalives_idle", 30)? {
        config.keepalives_idle(Duration::from_secs(seconds.into()));
    }
    if let Some(seconds) = positive("keepalives_interval", 10)? {
        config.keepalives_interval(Duration::from_secs(seconds.into()));
    }
    if let Some(count) = positive("keepalives_count", 3)? {
        config.keepalives_retries(count);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(text: &str) -> Config {
        Login::new(&UrlSettings::read_with(text, |_| None).unwrap()).unwrap().config
    }

    #[test]
    fn by_default_only_keepalives_end_a_connection_and_within_a_minute() {
        let config = config("user=me");
        let probing = config.get_keepalives_interval().unwrap() * config.get_keepalives_retries().unwrap();
        assert!(config.get_keepalives() && config.get_keepalives_idle() + probing == Duration::from_secs(60));
        assert_eq!(config.get_tcp_user_timeout(), None);
    }

    #[test]
    fn timers_have_libpqs_units() {
        let config = config("user=me tcp_user_timeout=1500 connect_timeout=0 keepalives_count=7 keepalives=0");
        assert_eq!(config.get_tcp_user_timeout(), Some(&Duration::from_millis(1500)));
        assert_eq!((config.get_connect_timeout(), config.get_keepalives_retries()), (None, Some(7)));
        assert!(!config.get_keepalives());
    }

    #[test]
    fn the_user_is_the_systems_and_the_database_is_the_users() {
        let (config, user) = (config("host=h"), whoami::username().unwrap());
        assert_eq!([config.get_user(), config.get_dbname()], [Some(user.as_str()); 2]);
    }
}
