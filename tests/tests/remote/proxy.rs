//! A gRPC proxy on loopback that records each call to a real server, and may change or refuse it.

use std::sync::{Arc, Mutex};

use bytes::{Buf, Bytes};
use fatlink_tests::Farm;
use http::{HeaderMap, Request, Response};
use prost::Message;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Handle, Runtime};
use tokio_rustls::TlsAcceptor;
use tonic::{Code, Status};

type Fallible<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Clone)]
pub struct Call {
    path: String,
    pub headers: HeaderMap,
    pub messages: Vec<Bytes>,
    /// How many calls of this method came before.
    pub earlier: usize,
    farm: u16,
}

#[derive(Clone)]
pub struct Reply {
    pub messages: Vec<Bytes>,
    pub status: Status,
}

impl Call {
    pub fn method(&self) -> &str {
        self.path.rsplit('/').next().unwrap()
    }

    pub fn request<M: Message + Default>(&self) -> M {
        M::decode(self.messages[0].clone()).unwrap()
    }

    /// The real server's reply.
    pub fn forward(&self) -> Reply {
        let exchange = async {
            let socket = TcpStream::connect(("127.0.0.1", self.farm)).await?;
            socket.set_nodelay(true)?;
            let (mut client, connection) = h2::client::handshake(socket).await?;
            tokio::spawn(connection);
            let request = Request::post(format!("http://127.0.0.1{}", self.path))
                .header("content-type", "application/grpc")
                .header("te", "trailers");
            let (response, mut body) = client.send_request(request.body(())?, false)?;
            body.send_data(framed(&self.messages), true)?;
            let (head, mut body) = response.await?.into_parts();
            let messages = read_messages(&mut body).await?;
            let trailers = body.trailers().await?.unwrap_or(head.headers);
            Fallible::Ok(Reply { messages, status: Status::from_header_map(&trailers).unwrap() })
        };
        Handle::current().block_on(exchange).unwrap_or_else(|_| Reply::error(Code::Unavailable))
    }
}

impl Reply {
    pub fn of(message: impl Message) -> Self {
        Self { messages: vec![message.encode_to_vec().into()], status: Status::ok("") }
    }

    pub fn error(code: Code) -> Self {
        Self { messages: Vec::new(), status: Status::new(code, "injected") }
    }

    pub fn edited<M: Message + Default>(mut self, edit: impl Fn(&mut M)) -> Self {
        for bytes in &mut self.messages {
            let mut message = M::decode(bytes.clone()).unwrap();
            edit(&mut message);
            *bytes = message.encode_to_vec().into();
        }
        self
    }

    pub fn never() -> Self {
        loop {
            std::thread::park();
        }
    }
}

pub struct Proxy {
    pub port: u16,
    shared: Arc<Shared>,
    runtime: Option<Runtime>,
}

struct Shared {
    farm: u16,
    calls: Mutex<Vec<Call>>,
    rule: Box<dyn Fn(&Call) -> Reply + Send + Sync>,
}

impl Proxy {
    pub fn new(farm: &Farm, rule: impl Fn(&Call) -> Reply + Send + Sync + 'static) -> Self {
        Self::with_tls(farm, None, rule)
    }

    pub fn with_tls(
        farm: &Farm,
        tls: Option<TlsAcceptor>,
        rule: impl Fn(&Call) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let shared =
            Arc::new(Shared { farm: farm.port, calls: Mutex::default(), rule: Box::new(rule) });
        let (port, serving) = (listener.local_addr().unwrap().port(), Arc::clone(&shared));
        runtime.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let (shared, tls) = (Arc::clone(&serving), tls.clone());
                tokio::spawn(async move {
                    socket.set_nodelay(true)?;
                    match tls {
                        Some(tls) => serve(tls.accept(socket).await?, shared).await,
                        None => serve(socket, shared).await,
                    }
                });
            }
        });
        Self { port, shared, runtime: Some(runtime) }
    }

    pub fn address(&self) -> String {
        format!("grpc://127.0.0.1:{}", self.port)
    }

    /// Those of one method, or all for "".
    pub fn calls(&self, method: &str) -> Vec<Call> {
        let calls = self.shared.calls.lock().unwrap();
        calls.iter().filter(|it| method.is_empty() || it.method() == method).cloned().collect()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

async fn serve(socket: impl AsyncRead + AsyncWrite + Unpin, shared: Arc<Shared>) -> Fallible<()> {
    // Many servers and proxies have this limit.
    let mut connection =
        h2::server::Builder::new().max_concurrent_streams(100).handshake(socket).await?;
    while let Some(accepted) = connection.accept().await {
        let ((request, mut respond), shared) = (accepted?, Arc::clone(&shared));
        tokio::spawn(async move {
            let (head, mut body) = request.into_parts();
            let (path, messages) = (head.uri.path().to_owned(), read_messages(&mut body).await?);
            let call = {
                let mut calls = shared.calls.lock().unwrap();
                let earlier = calls.iter().filter(|it| it.path == path).count();
                calls
                    .push_mut(Call {
                        path,
                        headers: head.headers,
                        messages,
                        earlier,
                        farm: shared.farm,
                    })
                    .clone()
            };
            let reply = tokio::task::spawn_blocking(move || (shared.rule)(&call)).await?;
            let response = Response::builder().header("content-type", "application/grpc");
            let mut body = respond.send_response(response.body(())?, false)?;
            body.send_data(framed(&reply.messages), false)?;
            let mut trailers = HeaderMap::new();
            reply.status.add_header(&mut trailers)?;
            Fallible::Ok(body.send_trailers(trailers)?)
        });
    }
    Ok(())
}

fn framed(messages: &[Bytes]) -> Bytes {
    let frame =
        |message: &Bytes| [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat();
    messages.iter().map(frame).collect::<Vec<_>>().concat().into()
}

async fn read_messages(body: &mut h2::RecvStream) -> Fallible<Vec<Bytes>> {
    let mut all = Vec::new();
    while let Some(chunk) = body.data().await.transpose()? {
        body.flow_control().release_capacity(chunk.len())?;
        all.extend_from_slice(&chunk);
    }
    let (mut rest, mut messages) = (Bytes::from(all), Vec::new());
    while rest.try_get_u8().is_ok() {
        let length = rest.get_u32() as usize;
        messages.push(rest.split_to(length));
    }
    Ok(messages)
}
