//! The variables that a client needs to reach a service.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, bail};

use super::Services;
use super::catalog::{Token, fill};
use super::instance::Instance;
use super::lifecycle::not_up;
use crate::config::RuntimeKind;

/// Where the client runs.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Client {
    Host,
    Container,
}

impl Services {
    pub async fn client_env(&self, names: &[String], client: Client) -> Result<BTreeMap<String, String>> {
        let mut variables = BTreeMap::new();
        for name in names {
            let instance = self.instance(name, None).await?;
            if client == Client::Container
                && self.settings.svc.network.is_none()
                && instance.service.published_port().is_some()
            {
                self.say(&format!("a container often cannot reach {name} on the host's loopback; set svc.network, and put the client on that network"));
            }
            let socket = instance.socket().map(|_| {
                (format!("HARNESSED_{}_SOCKET", name.to_uppercase().replace('-', "_")), "{socket}".to_owned())
            });
            for (variable, template) in socket.into_iter().chain(instance.service.client_env.clone()) {
                let value =
                    fill(&template, |token| self.token(&instance, client, token).ok_or_else(|| not_up(name)))
                        .map_err(|fault| anyhow!(fault))?;
                if variables.insert(variable.clone(), value.clone()).is_some_and(|earlier| earlier != value) {
                    bail!("{name} and another service both set {variable}; ask for one at a time");
                }
            }
        }
        Ok(variables)
    }

    fn token(&self, instance: &Instance, client: Client, token: Token) -> Option<String> {
        let is_on_network = client == Client::Container && self.settings.svc.network.is_some();
        match token {
            Token::Host if is_on_network => Some(instance.host_name()),
            Token::Host if client == Client::Host => Some("127.0.0.1".into()),
            Token::Host if self.runtime.kind == RuntimeKind::Docker => Some("host.docker.internal".into()),
            Token::Host => Some("host.containers.internal".into()),
            Token::Port => {
                if is_on_network { instance.service.published_port() } else { instance.host_port() }
                    .map(|port| port.to_string())
            }
            Token::Socket => instance.socket().map(|path| path.display().to_string()),
            Token::Password => instance.password.as_ref().map(|password| password.expose().into()),
        }
    }
}
