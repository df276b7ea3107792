//! A certificate with its key, and the choice of one for each handshake.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use tokio::sync::watch;
use tokio_rustls::rustls::client::verify_server_name;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::server::{ClientHello, ParsedCertificate, ResolvesServerCert};
use tokio_rustls::rustls::sign::CertifiedKey;
use tokio_rustls::rustls::{self, Error};
use x509_cert::der::Decode;

use crate::clock::{self, HOUR, Millis};
use crate::health::{Health, State};
use crate::http::{ACME_PROTOCOL, CERTIFICATE};

#[derive(Clone, Debug)]
pub struct Certificate {
    signer: Arc<CertifiedKey>,
    valid_from: Millis,
    pub expires_at: Millis,
}

impl Certificate {
    pub fn from_pem(chain: &[u8], key: &[u8]) -> Result<Self> {
        let chain: Vec<_> =
            CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>().unwrap_or_default();
        let leaf = chain.first().context("the certificate is not PEM, which has a line BEGIN CERTIFICATE")?;
        let validity = x509_cert::Certificate::from_der(leaf)
            .context("the certificate is damaged")?
            .tbs_certificate
            .validity;
        // The library's error can quote a line of the key.
        let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| {
            anyhow!("the key is not PEM without a passphrase, which has a line such as BEGIN PRIVATE KEY")
        })?;
        let signer = match CertifiedKey::from_der(chain, key, &aws_lc_rs::default_provider()) {
            Err(Error::InconsistentKeys(_)) => {
                bail!(
                    "the key does not match the certificate; in a chain, the server's own certificate comes first"
                )
            }
            signer => Arc::new(signer?),
        };
        let millis = |time: x509_cert::time::Time| Millis::try_from(time.to_unix_duration().as_millis());
        Ok(Self { signer, valid_from: millis(validity.not_before)?, expires_at: millis(validity.not_after)? })
    }

    /// With a third of its life left, whether that is days or months.
    pub fn renew_at(&self) -> Millis {
        self.expires_at - (self.expires_at - self.valid_from) / 3
    }

    pub fn is_for(&self, host: &str) -> bool {
        let leaf = self.signer.end_entity_cert().and_then(ParsedCertificate::try_from);
        let name = ServerName::try_from(host.trim_matches(['[', ']']));
        leaf.is_ok_and(|leaf| name.is_ok_and(|name| verify_server_name(&leaf, &name).is_ok()))
    }
}

/// What the listener presents. Connections that are open keep the one that they began with.
#[derive(Debug, Default)]
pub struct Presented {
    current: watch::Sender<Option<Certificate>>,
    challenge: watch::Sender<Option<Arc<CertifiedKey>>>,
}

impl Presented {
    pub fn set(&self, certificate: Certificate) {
        tracing::info!(
            "serving HTTPS with a certificate that is valid until {}",
            clock::date_time(certificate.expires_at)
        );
        self.current.send_replace(Some(certificate));
    }

    pub fn get(&self) -> Option<Certificate> {
        self.current.borrow().clone()
    }

    /// Shows a certificate authority that checks the domain this `digest` of its challenge.
    pub fn answer_challenge(&self, domain: &str, digest: &[u8]) -> Result<()> {
        let (mut params, key) =
            (rcgen::CertificateParams::new([domain.into()])?, rcgen::KeyPair::generate()?);
        params.custom_extensions.push(rcgen::CustomExtension::new_acme_identifier(digest));
        let chain = vec![params.self_signed(&key)?.into()];
        // Not `from_der`, whose check refuses the challenge's critical extension.
        let key = aws_lc_rs::sign::any_supported_type(&PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
        self.challenge.send_replace(Some(Arc::new(CertifiedKey::new(chain, key))));
        Ok(())
    }

    pub fn end_challenge(&self) {
        self.challenge.send_replace(None);
    }

    /// Keeps the health part in step with the certificate and the date.
    pub async fn report(self: Arc<Self>, health: Health) {
        let mut changes = self.current.subscribe();
        loop {
            let expires_at = changes.borrow_and_update().as_ref().map(|current| current.expires_at);
            let expiry = async {
                if let Some(expires_at) = expires_at {
                    if expires_at > clock::now() {
                        health.set(CERTIFICATE, State::Ok);
                        sleep_until(expires_at).await;
                    }
                    health.set(CERTIFICATE, State::Down);
                    tracing::error!(
                        "the certificate has expired, so browsers and chat services refuse this server"
                    );
                }
                std::future::pending().await
            };
            tokio::select! {
                () = expiry => {}
                _ = changes.changed() => {}
            }
        }
    }

    pub fn into_config(self: Arc<Self>) -> Result<rustls::ServerConfig> {
        let mut config = rustls::ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(self);
        config.alpn_protocols = vec![b"http/1.1".into(), b"http/1.0".into(), ACME_PROTOCOL.into()];
        Ok(config)
    }
}

impl ResolvesServerCert for Presented {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        if hello.alpn().is_some_and(|offered| offered.eq([ACME_PROTOCOL])) {
            return self.challenge.borrow().clone();
        }
        self.get().map(|current| current.signer)
    }
}

/// By the calendar, which a timer does not follow while the machine is suspended.
pub async fn sleep_until(time: Millis) {
    while let left @ 1.. = time - clock::now() {
        tokio::time::sleep(Duration::from_millis(left.min(HOUR).unsigned_abs())).await;
    }
}
