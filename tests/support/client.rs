//! One blocking connection that sends exactly what a test tells it to.

use std::io::{self, ErrorKind, Read, Write};
use std::marker::PhantomData;
use std::net::{SocketAddr, TcpStream};

use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::messages::{RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request, StrBytes};

use super::PATIENCE;

pub struct Client {
    pub stream: TcpStream,
    pub client_id: &'static str,
    last_correlation_id: i32,
}

/// A request whose answer has not been read.
pub struct Pending<R> {
    correlation_id: i32,
    version: i16,
    request: PhantomData<R>,
}

impl Client {
    pub fn connect(address: SocketAddr) -> Self {
        let stream = TcpStream::connect(address).expect("the broker accepts connections");
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        Self {
            stream,
            client_id: "test",
            last_correlation_id: 0,
        }
    }

    #[track_caller]
    pub fn call<R: Request>(&mut self, version: i16, request: &R) -> R::Response {
        let pending = self.send(version, request);
        self.receive(pending)
    }

    /// For a broker that may die or hang up.
    pub fn try_call<R: Request>(&mut self, version: i16, request: &R) -> io::Result<R::Response> {
        let (message, pending) = self.encode(version, request);
        self.stream.write_all(&frame(&message))?;
        self.try_receive(pending)
    }

    #[track_caller]
    pub fn send<R: Request>(&mut self, version: i16, request: &R) -> Pending<R> {
        let (message, pending) = self.encode(version, request);
        self.stream
            .write_all(&frame(&message))
            .expect("the broker reads the request");
        pending
    }

    /// The header and body, without the length in front.
    pub fn encode<R: Request>(&mut self, version: i16, request: &R) -> (BytesMut, Pending<R>) {
        self.last_correlation_id += 1;
        let correlation_id = self.last_correlation_id;
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_correlation_id(correlation_id)
            .with_client_id(Some(self.client_id.into()));
        let mut message = BytesMut::new();
        header
            .encode(&mut message, R::header_version(version))
            .unwrap();
        request.encode(&mut message, version).unwrap();
        (
            message,
            Pending {
                correlation_id,
                version,
                request: PhantomData,
            },
        )
    }

    #[track_caller]
    pub fn receive<R: Request>(&mut self, pending: Pending<R>) -> R::Response {
        self.try_receive(pending).expect("the broker answers")
    }

    fn try_receive<R: Request>(&mut self, pending: Pending<R>) -> io::Result<R::Response> {
        let mut message = self.read_frame()?;
        let header_version = R::Response::header_version(pending.version);
        let header = ResponseHeader::decode(&mut message, header_version).unwrap();
        assert_eq!(
            header.correlation_id, pending.correlation_id,
            "answers keep request order"
        );
        let response = R::Response::decode(&mut message, pending.version).unwrap();
        assert!(
            message.is_empty(),
            "{} bytes follow the answer",
            message.len()
        );
        Ok(response)
    }

    pub fn read_frame(&mut self) -> io::Result<Bytes> {
        let mut length = [0; 4];
        self.stream.read_exact(&mut length)?;
        let mut message = vec![0; u32::from_be_bytes(length) as usize];
        self.stream.read_exact(&mut message)?;
        Ok(message.into())
    }

    /// Waits for the broker's next move, and says whether that was to hang up without a word.
    pub fn is_hung_up_on(&mut self) -> bool {
        match self.stream.read(&mut [0]) {
            Ok(length) => length == 0,
            Err(error) => error.kind() == ErrorKind::ConnectionReset,
        }
    }
}

pub fn frame(message: &[u8]) -> Vec<u8> {
    let mut frame = Vec::with_capacity(4 + message.len());
    frame.put_u32(message.len() as u32);
    frame.extend_from_slice(message);
    frame
}

/// Any of the codec's string types, such as `TopicName` or `GroupId`.
pub fn text<T: From<StrBytes>>(value: &str) -> T {
    StrBytes::from_string(value.to_owned()).into()
}
