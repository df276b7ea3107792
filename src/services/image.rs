//! Getting a service's image: building or pulling it, and passing it by the operator's scanner.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::process::Command;

use super::catalog::Service;
use super::runtime::{Image, tail};
use super::{Services, Voice, fingerprint};
use crate::assets;

/// On an image that we built: a fingerprint of the files that it was built from.
const SOURCES_LABEL: &str = "appliance.sources";
const BUILD_FILES: [&str; 2] = ["Dockerfile", "Containerfile"];
const SLOW_WORK: Duration = Duration::from_secs(3600);
/// Larger files count by their size and time, so that a no-op `up` stays quick.
const READ_BYTES: u64 = 256 << 10;

impl Services {
    /// Whether we built `image` from files that have changed since. One that came from elsewhere never is.
    pub(super) fn is_outdated(&self, service: &Service, image: &Image) -> Result<bool> {
        let Some(built_from) = image.labels[SOURCES_LABEL].as_str() else { return Ok(false) };
        Ok(self.build_file(service).is_some() && built_from != self.sources(service)?)
    }

    /// Builds the image if the service has a Dockerfile, and otherwise pulls it.
    pub(super) async fn obtain(&self, service: &Service) -> Result<Image> {
        let image = service.image.as_str();
        if let Some(build_file) = self.build_file(service) {
            self.say(&format!("building {image}"));
            let unpacked = tempfile::tempdir()?;
            let folder = self.catalog.service_folder(&service.name).unwrap_or_else(|| unpacked.path().into());
            if folder == unpacked.path() {
                embedded(service)
                    .try_for_each(|(name, content)| std::fs::write(folder.join(name), content))?;
            }
            let mut build = self.runtime.command(&[
                "build",
                "--tag",
                image,
                "--label",
                &format!("{SOURCES_LABEL}={}", self.sources(service)?),
                "--file",
            ]);
            build.arg(folder.join(build_file)).arg(&folder);
            self.watch(build).await.with_context(|| format!("could not build {image}"))?;
        } else {
            self.say(&format!("pulling {image}"));
            self.watch(self.runtime.command(&["pull", image])).await.with_context(|| {
                format!("could not pull {image}, and there is no Dockerfile to build it from")
            })?;
        }
        self.runtime.image(image).await?.with_context(|| format!("{image} is still missing"))
    }

    /// No container starts from an image until `svc.scan` has passed it, however the image got here.
    pub(super) async fn scan(&self, service: &Service, image: &Image) -> Result<()> {
        let Some(scanner) = &self.settings.svc.scan else { return Ok(()) };
        let pass = format!("scanned/{}", fingerprint([scanner, &image.id]));
        if self.state.read(&pass)?.is_some() {
            return Ok(());
        }
        self.say(&format!("scanning {}", service.image));
        let mut scan = Command::new("/bin/sh");
        scan.args(["-c", &format!("{scanner} \"$0\""), &service.image])
            .stdin(Stdio::null())
            .kill_on_drop(true);
        self.watch(scan).await.with_context(|| format!("svc.scan refused {}", service.image))?;
        self.state.write(&pass, &service.image)
    }

    /// Runs something slow. A terminal sees its output as it comes; a log gets the end of it on failure.
    async fn watch(&self, mut command: Command) -> Result<()> {
        if self.voice == Voice::Log {
            let output =
                tokio::time::timeout(SLOW_WORK, command.output()).await.context("it took over an hour")??;
            return if output.status.success() {
                Ok(())
            } else {
                bail!("{}\n{}", output.status, tail(&output, 20))
            };
        }
        let status = command.stdout(std::io::stderr()).status().await?;
        if status.success() { Ok(()) } else { bail!("{status}; its output is above") }
    }

    fn build_file(&self, service: &Service) -> Option<&'static str> {
        match self.catalog.service_folder(&service.name) {
            Some(folder) => BUILD_FILES.into_iter().find(|name| folder.join(name).is_file()),
            None => BUILD_FILES.into_iter().find(|name| embedded(service).any(|(file, _)| file == *name)),
        }
    }

    fn sources(&self, service: &Service) -> Result<String> {
        let Some(folder) = self.catalog.service_folder(&service.name) else {
            return Ok(fingerprint(embedded(service).flat_map(<[String; 2]>::from)));
        };
        let is_source = |entry: &walkdir::DirEntry| {
            !["service.yaml", ".git", "__pycache__"].iter().any(|name| entry.file_name() == *name)
        };
        let mut parts = Vec::new();
        for entry in walkdir::WalkDir::new(&folder).sort_by_file_name().into_iter().filter_entry(is_source) {
            let entry = entry?;
            let (file, name): (_, PathBuf) = (entry.metadata()?, entry.path().strip_prefix(&folder)?.into());
            if file.is_file() {
                let content = if file.len() > READ_BYTES {
                    format!("{} {:?}", file.len(), file.modified()?).into()
                } else {
                    std::fs::read(entry.path())?
                };
                parts.push(fingerprint([name.as_os_str().as_encoded_bytes(), &content]));
            }
        }
        Ok(fingerprint(parts))
    }
}

/// The names and contents of an embedded service's files.
fn embedded(service: &Service) -> impl Iterator<Item = (String, String)> {
    let folder = format!("catalog/services/{}/", service.name);
    assets::under(&folder).map(move |name| (name.clone(), assets::file(&format!("{folder}{name}"))))
}
