//! Choosing the image, and building ours when it is missing.

use std::fs::File;
use std::process::{Command, Stdio};

use super::variable;
use crate::error::{Error, Result};

const BUILD_FILES: [(&str, &str); 3] = [
    ("Dockerfile", include_str!("../../docker/Dockerfile")),
    ("build.sh", include_str!("../../docker/build.sh")),
    ("entrypoint.sh", include_str!("../../docker/entrypoint.sh")),
];

/// A Docker image of Postgres with AGE.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Image {
    /// Our image of this AGE version, `1.8` or `1.5`. It is built from Debian's packages if it is missing.
    Age(String),
    /// Any image that reads `POSTGRES_PASSWORD` and runs `postgres`, as the official one does.
    Named(String),
}

impl Image {
    /// What `GRAPH_ONCE_IMAGE` or `GRAPH_ONCE_AGE` names, or else AGE 1.8.
    pub fn from_env() -> Self {
        let ours = || Self::Age(variable("GRAPH_ONCE_AGE").unwrap_or_else(|| "1.8".into()));
        variable("GRAPH_ONCE_IMAGE").map_or_else(ours, Self::Named)
    }

    /// Its name and tag, once it can be started. This blocks while it builds.
    pub fn prepare(&self) -> Result<(String, String)> {
        if !succeeds(&["version"]) {
            return Err(Error::setup(
                "Docker does not answer: start it, or set GRAPH_ONCE_TEST_URL (DATABASE_URL for an example) \
                 to a superuser's URL of a server with AGE",
            ));
        }
        match self {
            Self::Age(version) => {
                build_if_missing(version)
                    .map_err(|error| Error::setup(format!("cannot build the AGE image: {error}")))?;
                Ok(("graph-once-age".into(), version.clone()))
            }
            Self::Named(image) => {
                let (name, tag) =
                    image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((image, "latest"));
                Ok((name.into(), tag.into()))
            }
        }
    }
}

fn succeeds(arguments: &[&str]) -> bool {
    Command::new("docker").args(arguments).output().is_ok_and(|output| output.status.success())
}

fn build_if_missing(version: &str) -> std::io::Result<()> {
    let image = format!("graph-once-age:{version}");
    let exists = || succeeds(&["image", "inspect", &image]);
    if exists() {
        return Ok(());
    }
    // Test processes that start together build it once.
    let lock = File::options().create(true).append(true).open(std::env::temp_dir().join("graph-once-image.lock"))?;
    lock.lock()?;
    if exists() {
        return Ok(());
    }
    eprintln!("Building {image} from Debian's packages. This takes a few minutes, once.");
    let folder = tempfile::tempdir()?;
    for (name, text) in BUILD_FILES {
        std::fs::write(folder.path().join(name), text)?;
    }
    let output = Command::new("sh").arg(folder.path().join("build.sh")).arg(version).stdin(Stdio::null()).output()?;
    if output.status.success() {
        return Ok(());
    }
    let log = String::from_utf8_lossy_owned([output.stdout, output.stderr].concat());
    let lines: Vec<_> = log.lines().collect();
    Err(std::io::Error::other(lines[lines.len().saturating_sub(20)..].join("\n")))
}
