//! TLS, headers and instance names, what leaves the machine, and the test of the connection.

use std::sync::Arc;

use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use fatlink_tests::{Farm, Run, Scratch};
use prost::Message;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};
use tonic::Status;

use crate::proxy::{Call, Proxy, Reply};
use crate::{CACHE, COPY, EXECUTOR, Project, assert_one_warning, quiet};

const TOKEN: &str = "s3cr3t-t0k3n-0123456789";

/// Writes `NAME.pem` and `NAME.key` for two authorities, a server and a client.
fn server_that_wants_a_client_certificate(scratch: &Scratch) -> ServerConfig {
    let signed = "-CA ours.pem -CAkey ours.key -addext basicConstraints=CA:FALSE \
                  -addext subjectAltName=DNS:farm.test";
    for (name, flags) in [("ours", ""), ("other", ""), ("server", signed), ("client", signed)] {
        let mut openssl = scratch.command("openssl");
        openssl.words("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc").words(flags);
        openssl.words(&format!("-subj /CN={name} -out {name}.pem -keyout {name}.key"));
        openssl.env_remove("LD_LIBRARY_PATH").succeeds();
    }
    let certificate = |name| CertificateDer::from_pem_file(scratch.path(name)).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(certificate("ours.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(scratch.path("server.key")).unwrap();
    #[allow(deprecated, reason = "it needs no C toolchain, and is the one that the client uses")]
    let provider = Arc::new(tokio_rustls::rustls::crypto::ring::default_provider());
    let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(clients.build().unwrap())
        .with_single_cert(vec![certificate("server.pem")], key)
        .unwrap();
    config.alpn_protocols = vec![b"h2".to_vec()];
    config
}

#[test]
fn tls_checks_both_sides() {
    let (farm, project) = (Farm::default(), Project::new(1, COPY));
    let config = Arc::new(server_that_wants_a_client_certificate(&project.scratch));
    let proxy = Proxy::with_tls(&farm, Some(config.into()), Call::forward);
    let right = [
        (EXECUTOR, &*format!("grpcs://127.0.0.1:{}", proxy.port)),
        ("FATLINK_REMOTE_TLS_CA", "ours.pem"),
        ("FATLINK_REMOTE_TLS_NAME", "farm.test"),
        ("FATLINK_REMOTE_TLS_CERT", "client.pem"),
        ("FATLINK_REMOTE_TLS_KEY", "client.key"),
    ];
    let anonymous = [("FATLINK_REMOTE_TLS_CERT", ""), ("FATLINK_REMOTE_TLS_KEY", "")];
    for (machine, change, complaint) in [
        ("authority", &[("FATLINK_REMOTE_TLS_CA", "other.pem")][..], "UnknownIssuer"),
        ("name", &[("FATLINK_REMOTE_TLS_NAME", "")], "not valid for name"),
        ("key", &[("FATLINK_REMOTE_TLS_KEY", "other.key")], "TLS settings"),
        ("anonymous", &anonymous, "cannot be reached"),
        ("plain", &[(EXECUTOR, &*format!("127.0.0.1:{}", farm.port))], "reached over TLS"),
    ] {
        let (said, runs) = project.build(machine, &[&right, change].concat());
        assert_one_warning(&said, complaint);
        assert_eq!((runs, proxy.calls("").len()), ([1, 0], 0));
    }
    assert_eq!(project.build("right", &right), quiet([0, 1]));
}

#[test]
fn a_worker_gets_the_platform_and_the_variables_that_it_needs_and_no_secret() {
    let farm = Farm::with("--local-server-instance=team/main");
    let project = Project::new(1, r#"{ echo "${TUNING:-3}"; cat "$1"; } > "$3""#);
    let proxy = Proxy::new(&farm, Call::forward);
    let variables = [
        (EXECUTOR, &*proxy.address()),
        ("FATLINK_REMOTE_INSTANCE", "team/main"),
        ("FATLINK_REMOTE_HEADERS", &format!("Authorization=Bearer {TOKEN}, x-team: gpu")),
        ("FATLINK_REMOTE_PLATFORM", "container-image=docker://sdk@sha256:1, OSFamily=linux"),
        ("TUNING", "3"),
        ("DEPLOY_PASSWORD", TOKEN),
        ("CM_KEYSTORE_PASSWORD", TOKEN),
        ("UNRELATED", "1"),
    ];
    assert_eq!(project.build("first", &variables), quiet([0, 1]));

    for call in proxy.calls("") {
        assert_eq!(call.headers["authorization"], format!("Bearer {TOKEN}"));
        assert_eq!(call.headers["x-team"], "gpu");
        let sent = String::from_utf8_lossy(&call.messages.concat()).into_owned();
        assert!(sent.contains("team/main") && !sent.contains(TOKEN), "{}", call.method());
    }
    let batches = proxy.calls("BatchUpdateBlobs");
    let blobs = batches.iter().flat_map(|it| it.request::<api::BatchUpdateBlobsRequest>().requests);
    let commands = blobs.filter_map(|blob| api::Command::decode(&*blob.data).ok());
    let command =
        { commands }.find(|it| it.environment_variables.iter().any(|it| it.name == "TUNING"));
    let command = command.unwrap();
    let names: Vec<_> = command.environment_variables.iter().map(|it| &*it.name).collect();
    assert_eq!(names, ["LD_LIBRARY_PATH", "OCL_ICD_VENDORS", "PATH", "TUNING"]);
    #[expect(deprecated, reason = "it must agree with the action's")]
    let properties = command.platform.unwrap().properties;
    let properties: Vec<_> = properties.iter().map(|it| [&*it.name, &*it.value]).collect();
    assert_eq!(properties, [["OSFamily", "linux"], ["container-image", "docker://sdk@sha256:1"]]);
    project.scratch.command("grep").args(["-rq", TOKEN, "."]).arg(farm.scratch.root()).exits(1);
}

#[test]
fn a_secret_that_a_tool_reads_keeps_its_actions_here() {
    let farm = Farm::default();
    let project = Project::new(1, &format!(": $LICENSE_TOKEN\n{COPY}"));
    let (said, runs) =
        project.build("first", &[(EXECUTOR, &farm.address()), ("LICENSE_TOKEN", TOKEN)]);
    assert_one_warning(&said, "is not sent LICENSE_TOKEN");
    assert!(runs == [1, 0] && !said.contains(TOKEN));
}

#[test]
fn a_variable_is_sent_only_if_the_tool_is_known_to_read_it() {
    let (farm, project) = (Farm::default(), Project::new(1, COPY));
    let others = ["NEO4J_AUTH", "NEON_DATABASE_URL", "OCLC_LOGIN", "OverrideLogin"];
    let mut variables = Vec::from(others.map(|name| (name, TOKEN)));
    let address = farm.address();
    variables.push((EXECUTOR, &address));
    assert_eq!(project.build("first", &variables), quiet([0, 1]));

    variables.push(("NEO_DATABASE_URL", TOKEN));
    let (said, runs) = project.build("second", &variables);
    assert_one_warning(&said, "is not sent NEO_DATABASE_URL");
    assert_eq!(runs, [1, 0]);
    project.scratch.command("grep").args(["-rq", TOKEN, "."]).arg(farm.scratch.root()).exits(1);
}

#[test]
fn the_connection_test_names_what_works_and_what_does_not() {
    let (farm, project) = (Farm::default(), Project::new(0, COPY));
    let test = || {
        let mut command = project.on("first", project.scratch.fatlink());
        command
            .words("cache --test-remote")
            .env("FATLINK_REMOTE_HEADERS", format!("x-key={TOKEN}"));
        command
    };
    assert!(test().exits(1).stderr.contains("FATLINK_REMOTE_CACHE"));
    let report = test().arg("--json").env(EXECUTOR, farm.address()).succeeds().json();
    let checks = report["checks"].as_array().unwrap();
    assert!(checks.len() == 6 && checks.iter().all(|check| check["fault"].is_null()), "{report}");

    let map = format!("{}=/nowhere", fatlink_tests::toolchain_part("ocloc").display());
    let said = test().env(EXECUTOR, farm.address()).env("FATLINK_REMOTE_PATH_MAP", map).exits(1);
    assert!(said.stdout.contains("it has no /nowhere/bin/ocloc"), "{said:?}");

    let proxy = Proxy::new(&farm, |_| Reply {
        messages: Vec::new(),
        status: Status::unauthenticated(format!("{TOKEN} has expired\x1b[2J")),
    });
    let said = test().env(CACHE, proxy.address()).exits(1).stdout;
    assert!(said.contains("Unauthenticated: (secret) has expired [2J"), "{said}");
}
