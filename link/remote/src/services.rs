//! The servers as blocking callers see them. A service that fails is given up for the rest of the
//! link, and all who wait on it are released, so that a fault costs its timeout only once.

use std::io;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use fatlink_back_ends::{LinkMarks, children};
use tokio::runtime::{self, Runtime};
use tokio::sync::watch;

use crate::protocol::{Fault, Result, Server};
use crate::settings::{Address, Settings};

const INTERRUPT_POLL: Duration = Duration::from_millis(20);

/// Never dropped, as that would wait for a name look-up that hangs.
static RUNTIME: LazyLock<io::Result<Runtime>> =
    LazyLock::new(|| runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Service {
    LookUp,
    Upload,
    Execution,
}

const SERVICES: [Service; 3] = [Service::LookUp, Service::Upload, Service::Execution];

pub(crate) struct Services {
    runtime: &'static Runtime,
    settings: Arc<Settings>,
    cache: Arc<Server>,
    executor: Arc<Server>,
    /// For each service, why it is given up.
    given_up: [watch::Sender<Option<Fault>>; 3],
    marks: LinkMarks,
}

impl Services {
    pub fn new(settings: &Arc<Settings>) -> Result<Arc<Self>> {
        let no_threads = |error| Fault::Down(format!("cannot be used: {error}"));
        let runtime = RUNTIME.as_ref().map_err(no_threads)?;
        let _context = runtime.enter();
        let cache = Server::new(&settings.cache, settings)?;
        let executor =
            match settings.executor.as_ref().filter(|&address| *address != settings.cache) {
                Some(address) => Server::new(address, settings)?,
                None => Arc::clone(&cache),
            };
        let marks = LinkMarks::of_calling_driver();
        let given_up = SERVICES.map(|service| {
            let earlier = || Fault::Unusable("failed earlier in this link".to_owned());
            watch::Sender::new(marks.is_set(&format!("{service:?}")).then(earlier))
        });
        let settings = Arc::clone(settings);
        let services = Arc::new(Self { runtime, settings, cache, executor, given_up, marks });
        runtime.spawn(Arc::clone(&services).release_on_interrupt());
        Ok(services)
    }

    pub fn runtime(&self) -> &Runtime {
        self.runtime
    }

    /// Does `work` unless the service is given up, before or meanwhile.
    pub async fn call<T, Work: Future<Output = Result<T>>>(
        &self,
        service: Service,
        work: impl Fn(Arc<Server>) -> Work,
    ) -> Result<T> {
        let server = if service == Service::Execution { &self.executor } else { &self.cache };
        let mut given_up = self.given_up[service as usize].subscribe();
        let given_up = async { given_up.wait_for(Option::is_some).await.ok()?.clone() };
        let answer = tokio::select! {
            biased;
            Some(fault) = given_up => return Err(fault),
            answer = server.throttled(work) => answer,
        };
        if let Err(fault) = &answer {
            let is_hit = |other: &Service| match fault {
                Fault::Down(_) => self.settings.address(*other) == self.settings.address(service),
                Fault::Unusable(_) => *other == service,
                _ => false,
            };
            for service in SERVICES.into_iter().filter(is_hit) {
                self.marks.set(&format!("{service:?}"));
                self.give_up(service, fault);
            }
        }
        answer
    }

    pub fn give_up(&self, service: Service, fault: &Fault) {
        self.given_up[service as usize].send_modify(|first| _ = first.get_or_insert(fault.clone()));
    }

    async fn release_on_interrupt(self: Arc<Self>) {
        while children::check().is_ok() {
            tokio::time::sleep(INTERRUPT_POLL).await;
        }
        SERVICES.into_iter().for_each(|service| self.give_up(service, &Fault::Interrupted));
    }
}

impl Settings {
    pub(crate) fn address(&self, service: Service) -> &Address {
        match &self.executor {
            Some(executor) if service == Service::Execution => executor,
            _ => &self.cache,
        }
    }
}
