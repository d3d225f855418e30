//! A server in a container that does not outlive this process.

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use testcontainers::bollard::models::PortBinding;
use testcontainers::runners::AsyncRunner;
use testcontainers::{GenericImage, ImageExt};

use super::login::{random_password, with_setting};
use super::{Image, variable};
use crate::database::Database;
use crate::db::Call;
use crate::db::url::keywords::KEYWORDS;
use crate::error::{Error, ErrorKind, Result};

const STARTUP_TIMEOUT: Duration = Duration::from_secs(120);

/// A server of its own, on 127.0.0.1, for tests that stop it or change its settings.
///
/// Its container is removed when this is dropped, or when the process ends in any way.
#[derive(Debug)]
pub struct TestServer {
    container: String,
    port: u16,
    password: String,
    _remover: Remover,
}

impl TestServer {
    /// Starts `image` with Postgres `settings` such as `fsync=off`, and waits until it answers.
    pub async fn start(image: Image, settings: &[&str]) -> Result<Self> {
        let prepared = tokio::task::spawn_blocking(move || image.prepare()).await;
        let (name, tag) = prepared.map_err(|error| Error::setup(error.to_string()))??;
        let failed = |error: &dyn std::error::Error| Error::setup(format!("cannot start {name}:{tag}: {error}"));
        let container = format!("graph-once-test-{}", &random_password()?[..16]);
        let password = random_password()?;
        let remover = Remover::watch(&container).map_err(|error| failed(&error))?;
        // Chosen here, since a port that Docker picks changes when the container restarts.
        let free = std::net::TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr());
        let port = free.map_err(|error| failed(&error))?.port();

        let binding = PortBinding { host_ip: Some("127.0.0.1".into()), host_port: Some(port.to_string()) };
        let started = GenericImage::new(&name, &tag)
            .with_container_name(&container)
            .with_env_var("POSTGRES_PASSWORD", &password)
            .with_cmd(["postgres"].into_iter().chain(settings.iter().flat_map(|setting| ["-c", setting])))
            .with_shm_size(512 << 20)
            .with_host_config_modifier(move |host| {
                host.publish_all_ports = Some(false);
                host.port_bindings = Some([("5432/tcp".into(), Some(vec![binding.clone()]))].into());
            })
            .start()
            .await;
        // Its own removal needs the runtime that started it, which a shared server outlives.
        std::mem::forget(started.map_err(|error| failed(&error))?);

        let server = Self { container, port, password, _remover: remover };
        server.wait_until_ready().await?;
        Ok(server)
    }

    /// A superuser's URL. It overrides the `PG*` variables of this process, which are meant for another server.
    pub fn url(&self) -> String {
        let url = format!("postgres://postgres:{}@127.0.0.1:{}/postgres", self.password, self.port);
        let from_variables = KEYWORDS.iter().filter(|keyword| keyword.variable.and_then(variable).is_some());
        from_variables.fold(url, |url, keyword| match keyword.name {
            "host" | "port" | "user" | "password" | "dbname" => url,
            // Other drivers take no empty value for these.
            "hostaddr" => with_setting(&url, keyword.name, "127.0.0.1"),
            "sslmode" | "requiressl" => with_setting(&url, "sslmode", "prefer"),
            "channel_binding" | "load_balance_hosts" => with_setting(&url, keyword.name, "disable"),
            "sslnegotiation" => with_setting(&url, keyword.name, "postgres"),
            "target_session_attrs" => with_setting(&url, keyword.name, "any"),
            "connect_timeout" => with_setting(&url, keyword.name, "5"),
            name => with_setting(&url, name, ""),
        })
    }

    /// The container's name, for `docker` commands.
    pub fn container(&self) -> &str {
        &self.container
    }

    /// Waits until the server takes connections, such as after a restart.
    pub async fn wait_until_ready(&self) -> Result<()> {
        let (database, started) = (Database::new(&self.url())?, Instant::now());
        loop {
            match database.db().call(&Call::new("SELECT")).await {
                Ok(_) => return Ok(()),
                Err(error) if started.elapsed() > STARTUP_TIMEOUT => {
                    return Err(error.leads_to(ErrorKind::Setup, "the test server did not come up"));
                }
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    }
}

/// A process that removes a container when its input closes, which happens even if we are killed.
#[derive(Debug)]
struct Remover(Child);

impl Remover {
    fn watch(container: &str) -> std::io::Result<Self> {
        let mut command = Command::new("sh");
        command.args(["-c", r#"read -r _; exec docker rm --force --volumes "$0""#, container]);
        // Out of reach of the terminal's Ctrl-C.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }
}

impl Drop for Remover {
    fn drop(&mut self) {
        // `wait` closes its input first.
        let _ = self.0.wait();
    }
}
