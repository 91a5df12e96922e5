//! TCP connections that acknowledge data at once.
//!
//! A server that leaves Nagle's algorithm on, as NativeLink does, holds back the end of an answer
//! until its start is acknowledged. Linux would delay that by 40 ms in every call.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::TcpStream;
use tokio::net::tcp::OwnedReadHalf;
use tonic::transport::{Channel, Endpoint};
use tower::ServiceExt;

/// Connects on first use.
pub fn channel(endpoint: &Endpoint) -> Channel {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    // The timeout is divided among a host's addresses, so that a dead one leaves time for the next.
    tcp.set_connect_timeout(endpoint.get_connect_timeout());
    let connector = tcp.map_response(|stream: TokioIo<TcpStream>| {
        let (reader, writer) = stream.into_inner().into_split();
        TokioIo::new(tokio::io::join(QuickAck(reader), writer))
    });
    endpoint.connect_with_connector_lazy(connector)
}

struct QuickAck(OwnedReadHalf);

impl AsyncRead for QuickAck {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.0).poll_read(context, buffer))?;
        // The kernel clears this option whenever we answer. Without it we are only slower.
        let _ = self.0.as_ref().set_quickack(true);
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    #[test]
    fn acknowledgements_stay_quick_in_a_dialogue() {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
        runtime.block_on(async {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
            let (mut server, _) = listener.accept().await.unwrap();
            let (reader, mut writer) = client.into_split();
            let mut reader = QuickAck(reader);
            for number in 0..8 {
                writer.write_u8(number).await.unwrap();
                let asked = server.read_u8().await.unwrap();
                server.write_u8(asked).await.unwrap();
                assert_eq!(reader.read_u8().await.unwrap(), number);
                assert!(reader.0.as_ref().quickack().unwrap());
            }
        });
    }
}
