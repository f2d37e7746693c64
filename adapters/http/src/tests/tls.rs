use std::path::PathBuf;

use adapter_api::ErrorKind;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{RootCertStore, ServerConfig, SupportedProtocolVersion};

use super::*;

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new() -> Self {
        let mut params = CertificateParams::new([]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(rcgen::DnType::CommonName, "Test CA");
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    /// A certificate and its key, in PEM.
    fn issue(&self, names: &[&str]) -> String {
        let key = KeyPair::generate().unwrap();
        let params =
            CertificateParams::new(names.iter().map(|name| (*name).to_owned()).collect::<Vec<_>>());
        params.unwrap().signed_by(&key, &self.0).unwrap().pem() + &key.serialize_pem()
    }
}

async fn server_with(
    identity: &str,
    clients_of: Option<&Authority>,
    versions: &[&'static SupportedProtocolVersion],
) -> Server {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let key = provider
        .key_provider
        .load_private_key(PrivateKeyDer::from_pem_slice(identity.as_bytes()).unwrap());
    let certificate = CertificateDer::from_pem_slice(identity.as_bytes()).unwrap();
    let shown = SingleCertAndKey::from(CertifiedKey::new(vec![certificate], key.unwrap()));
    let verifier = clients_of.map_or_else(WebPkiClientVerifier::no_client_auth, |authority| {
        let mut roots = RootCertStore::empty();
        roots.add(authority.0.der().clone()).unwrap();
        WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap()
    });
    let config =
        ServerConfig::builder_with_provider(provider).with_protocol_versions(versions).unwrap();
    let config = config.with_client_cert_verifier(verifier).with_cert_resolver(Arc::new(shown));
    Server::with(Box::new(ok), Duration::ZERO, Some(Arc::new(config).into())).await
}

async fn server(identity: &str) -> Server {
    server_with(identity, None, rustls::DEFAULT_VERSIONS).await
}

impl Project {
    fn file(&self, name: &str, text: &str) -> Option<PathBuf> {
        std::fs::write(self.0.path().join(name), text).unwrap();
        Some(name.into())
    }
}

#[tokio::test]
async fn a_private_authority_is_trusted_only_when_named() {
    let (project, authority) = (Project::new(), Authority::new());
    let server = server(&authority.issue(&["127.0.0.1"])).await;
    let client = project.client(&source(&server));
    let failure = client.send(request(&client).retry(quickly())).await.unwrap_err();
    assert!(
        !failure.maybe_sent && failure.error.to_string().contains("caCertificate"),
        "{failure:?}"
    );
    assert_eq!(server.state.connections.load(Ordering::SeqCst), 1);

    let as_saved = format!("\u{feff}{}", authority.0.pem().replace('\n', "\r\n"));
    let config =
        SourceConfig { ca_certificate: project.file("ca.pem", &as_saved), ..source(&server) };
    assert_eq!(get(&project.client(&config)).await.unwrap().body, "fine");
}

#[tokio::test]
async fn a_certificate_without_a_name_needs_a_pin_and_no_other_passes_it() {
    let (project, authority) = (Project::new(), Authority::new());
    let nameless = authority.issue(&[]);
    let ca_certificate = project.file("ca.pem", &authority.0.pem());
    let pinned = |server: &Server| SourceConfig {
        ca_certificate: ca_certificate.clone(),
        pinned_certificate: project.file("pin.pem", &nameless),
        ..source(server)
    };
    for version in rustls::ALL_VERSIONS {
        let server = server_with(&nameless, None, &[version]).await;
        let unpinned = SourceConfig { pinned_certificate: None, ..pinned(&server) };
        assert!(
            get(&project.client(&unpinned))
                .await
                .unwrap_err()
                .error
                .to_string()
                .contains("pinnedCertificate")
        );
        get(&project.client(&pinned(&server))).await.unwrap();

        let without_its_key = KeyPair::generate().unwrap().serialize_pem() + &nameless;
        for identity in [authority.issue(&["127.0.0.1"]), without_its_key] {
            let other = server_with(&identity, None, &[version]).await;
            get(&project.client(&pinned(&other))).await.unwrap_err();
            assert!(other.requests().is_empty());
        }
    }
}

#[tokio::test]
async fn the_client_certificate_is_shown_but_not_for_a_caller() {
    let (project, authority) = (Project::new(), Authority::new());
    let server =
        server_with(&authority.issue(&["127.0.0.1"]), Some(&authority), rustls::DEFAULT_VERSIONS)
            .await;
    let config = SourceConfig {
        ca_certificate: project.file("ca.pem", &authority.0.pem()),
        client_certificate: project.file("me.pem", &authority.issue(&["me"])),
        ..source(&server)
    };
    let client = project.client(&config);
    get(&client).await.unwrap();
    client.send(request(&client).as_caller("Bearer mine".to_owned().into())).await.unwrap_err();
    assert_eq!(server.requests().len(), 1);

    let keyless = SourceConfig { client_certificate: config.ca_certificate.clone(), ..config };
    assert_eq!(
        Client::new(&keyless, &project.context("erp")).err().unwrap().kind,
        ErrorKind::Config
    );
}

#[tokio::test]
#[ignore = "needs tinyproxy: .ci/services/proxy"]
async fn requests_go_through_a_real_proxy_with_its_own_logon() {
    let address = std::env::var("PROXY_ADDRESS").unwrap();
    let (project, authority) = (Project::new(), Authority::new());
    let through = |server: &Server, password: &str| {
        project.client(&SourceConfig {
            ca_certificate: project.file("ca.pem", &authority.0.pem()),
            proxy: Some(format!("http://tester:{password}@{address}").into()),
            ..source(server)
        })
    };
    let (plain, secure) = (Server::start(ok).await, server(&authority.issue(&["127.0.0.1"])).await);
    for server in [&plain, &secure] {
        assert_eq!(get(&through(server, "letmein")).await.unwrap().body, "fine");
        assert!(!server.requests()[0].to_lowercase().contains("proxy-authorization"));
    }
    assert!(plain.requests()[0].contains("tinyproxy"));

    let failure = get(&through(&secure, "mistaken")).await.unwrap_err();
    assert!(!failure.maybe_sent && !failure.error.to_string().contains("mistaken"), "{failure:?}");
    assert_eq!(secure.requests().len(), 1);
}

#[tokio::test]
#[ignore = "needs openssl: .ci/services/proxy"]
async fn a_version_1_certificate_can_be_pinned() {
    let identity =
        std::fs::read_to_string(std::env::var("VERSION_1_CERTIFICATE").unwrap()).unwrap();
    let project = Project::new();
    for version in rustls::ALL_VERSIONS {
        let server = server_with(&identity, None, &[version]).await;
        let config = SourceConfig {
            pinned_certificate: project.file("pin.pem", &identity),
            ..source(&server)
        };
        assert_eq!(get(&project.client(&config)).await.unwrap().body, "fine");
    }
}
