//! Tries each service that the settings name, as a link would use it.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fatlink_back_ends::{Kind, Runner, Toolchain};

use crate::Settings;
use crate::protocol::{ActionBlobs, Blob, CachePolicy, Fault, Result, Server};
use crate::services::{Service, Services};
use crate::worker::Dispatcher;

pub struct Check {
    /// Such as "Look-up at grpc://cache:9092".
    pub name: String,
    /// What went wrong.
    pub fault: Option<String>,
    pub duration: Duration,
}

impl fmt::Display for Check {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.fault {
            None => write!(out, "{}: ok, {} ms", self.name, self.duration.as_millis()),
            Some(fault) => write!(out, "{}: FAILED, as {fault}", self.name),
        }
    }
}

/// With an executor, this also asks a worker to compare each back end that this machine has.
pub fn test_connection(settings: Settings) -> Vec<Check> {
    let settings = Arc::new(settings);
    let services = Services::new(&settings);
    let check = |name: &str, service, work: &dyn Fn(&Services) -> Result<()>| {
        let start = Instant::now();
        let outcome = services.clone().and_then(|services| work(&services));
        Check {
            name: format!("{name} at {}", settings.address(service)),
            fault: outcome.err().map(|fault| format!("the server {fault}")),
            duration: start.elapsed(),
        }
    };
    let token = format!("connection test {:x}", fastrand::u128(..));
    let entry = ActionBlobs::for_cache_entry(token.clone());
    let mut checks = vec![check("Look-up", Service::LookUp, &|services| {
        let look_up = async |server: Arc<Server>| server.look_up(&entry).await.map(drop);
        services.runtime().block_on(services.call(Service::LookUp, look_up))
    })];
    if !settings.is_read_only {
        checks.push(check("Upload", Service::Upload, &|services| {
            let work = async |server| round_trip(server, &entry, Blob::new(token.clone())).await;
            services.runtime().block_on(services.call(Service::Upload, work))
        }));
    }
    if settings.executor.is_some() {
        let (toolchain, runner, dispatcher) =
            (Toolchain::default(), Runner::default(), Dispatcher::new(&settings));
        checks.push(check("Execution", Service::Execution, &|services| {
            let ask = async |server: Arc<Server>| server.offers_execution().await;
            services.runtime().block_on(services.call(Service::Execution, ask))
        }));
        for tool in Kind::WITH_SHIM.into_iter().filter_map(|kind| toolchain.tool(kind).ok()) {
            checks.push(check(
                &format!("The same {}", tool.name()),
                Service::Execution,
                &|services| {
                    let action = dispatcher.comparison(&runner, &tool)?;
                    dispatcher.run(services, &action, CachePolicy::Skip).map(drop)
                },
            ));
        }
    }
    checks
}

async fn round_trip(server: Arc<Server>, entry: &ActionBlobs, output: Blob) -> Result<()> {
    if !server.accepts_results().await? {
        return Err(Fault::Refused(
            "takes no results from this client; set FATLINK_REMOTE_READ_ONLY=1 if that is meant"
                .into(),
        ));
    }
    server.record(entry, output.clone()).await?;
    match server.look_up(entry).await? {
        Some(found) if found.digest == output.digest => Ok(()),
        _ => Err(Fault::Refused("did not give back what it was sent".into())),
    }
}
