//! One connection to one broker.

use std::io::{self, ErrorKind, Read, Write};
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::security::Account;
use super::{Error, Options, Result, Stream, check_code};
use crate::metadata::Feature;
use crate::protocol::messages::{ApiVersion, ApiVersionsRequest, SaslHandshakeRequest};
use crate::protocol::{ApiKey, ErrorCode, Request, Writer, read_response, write_request};

/// Far above any answer to our requests, and below what "HTTP" or a TLS alert reads as.
const RESPONSE_LENGTH_MAX: usize = 256 << 20;
const TLS_ALERT: [u8; 2] = [21, 3];

/// The versions in which this client's requests mean what they should. It names topics
/// rather than giving their ids, and asks about one group at a time.
fn spoken_versions(key: ApiKey) -> RangeInclusive<i16> {
    match key {
        ApiKey::Produce => 3..=12,
        ApiKey::Fetch => 4..=12,
        ApiKey::ListOffsets => 1..=9,
        ApiKey::Metadata => 4..=12,
        ApiKey::OffsetCommit => 2..=8,
        ApiKey::OffsetFetch => 2..=7,
        ApiKey::FindCoordinator => 0..=3,
        ApiKey::AddPartitionsToTxn => 0..=3,
        ApiKey::DeleteTopics => 0..=5,
        ApiKey::DescribeGroups => 0..=5,
        ApiKey::DescribeConfigs => 1..=4,
        ApiKey::ApiVersions => 0..=3,
        ApiKey::SaslHandshake => 1..=1,
        ApiKey::DescribeAcls | ApiKey::CreateAcls | ApiKey::DeleteAcls => 1..=3,
        _ => key.versions(),
    }
}

pub(super) fn api_versions_request() -> ApiVersionsRequest {
    ApiVersionsRequest {
        client_software_name: "skidway".into(),
        client_software_version: env!("CARGO_PKG_VERSION").into(),
        ..Default::default()
    }
}

/// After an error other than [`Error::Unsupported`] the connection is of no further use.
pub struct Connection {
    stream: Stream,
    pub(super) address: String,
    client_id: String,
    timeout: Duration,
    served: Vec<ApiVersion>,
    correlation_id: i32,
    /// When to log in again, and as whom.
    renewal: Option<(Instant, Account)>,
}

impl Connection {
    /// Connects to `HOST:PORT` and learns which versions the broker serves.
    pub fn connect(address: &str, options: &Options) -> Result<Self> {
        let unreachable = |cause| Error::Unreachable {
            address: address.into(),
            cause,
        };
        let mut connection = Self {
            stream: Stream::connect(address, options).map_err(unreachable)?,
            address: address.into(),
            client_id: options.client_id.clone(),
            timeout: options.connect_timeout,
            served: Vec::new(),
            correlation_id: 0,
            renewal: None,
        };
        connection.set_timeout(options.connect_timeout)?;
        connection.open(options).map_err(|error| match error {
            Error::Disconnected { cause, .. } => unreachable(cause),
            error => error,
        })?;
        connection.set_timeout(options.request_timeout)?;
        Ok(connection)
    }

    fn open(&mut self, options: &Options) -> Result<()> {
        if let Some(config) = &options.security.tls {
            let started = self.stream.start_tls(&self.address, config.clone());
            started.map_err(|cause| self.disconnected(cause))?;
        }
        self.negotiate()?;
        let account = options.security.account.as_ref();
        account.map_or(Ok(()), |account| account.log_in(self))
    }

    /// A login with a lifetime is renewed before the first request in the second half of it.
    pub(super) fn note_login(&mut self, account: &Account, lifetime_ms: i64) {
        let half = Duration::from_millis(lifetime_ms.max(0) as u64) / 2;
        let due = Instant::now().checked_add(half).filter(|_| lifetime_ms > 0);
        self.renewal = due.map(|due| (due, account.clone()));
    }

    /// A SASL listener hangs up on every other request, which would look like a passing fault.
    /// Any other listener says that a handshake is out of place. The connection is used up.
    pub(super) fn check_needs_no_login(mut self) -> Result<()> {
        match self.call(&SaslHandshakeRequest::default()) {
            Ok(offer)
                if !offer.mechanisms.is_empty()
                    && offer.error_code == ErrorCode::UNSUPPORTED_SASL_MECHANISM =>
            {
                Err(Error::LoginNeeded {
                    address: self.address,
                })
            }
            _ => Ok(()),
        }
    }

    fn negotiate(&mut self) -> Result<()> {
        let request = api_versions_request();
        self.send_as(&request, 3)?;
        let frame = self.read_frame()?;
        // An old broker refuses in the layout of version 0, where the code is in the same place.
        let response = if frame.get(4..6) == Some(&ErrorCode::UNSUPPORTED_VERSION.0.to_be_bytes()) {
            self.send_as(&request, 0)?;
            let frame = self.read_frame()?;
            self.decode::<ApiVersionsRequest>(&frame, 0)?
        } else {
            self.decode::<ApiVersionsRequest>(&frame, 3)?
        };
        check_code!(response, "{} refused the connection", self.address)?;
        self.served = response.api_keys;
        let mut features = response.supported_features.iter();
        if features.any(|feature| feature.name == Feature::Skidway.name()) {
            self.served.push(ApiVersion {
                api_key: ApiKey::SkidwayAdmin as i16,
                ..ApiVersion::default()
            });
        }
        Ok(())
    }

    /// `None` unless the user has given one.
    pub fn chosen_client_id(&self) -> Option<&str> {
        Some(self.client_id.as_str()).filter(|id| *id != super::options::CLIENT_ID)
    }

    /// As the broker advertises them.
    pub fn served(&self) -> &[ApiVersion] {
        &self.served[..self.served.len() - usize::from(self.is_skidway())]
    }

    pub fn is_skidway(&self) -> bool {
        (self.served.last()).is_some_and(|it| it.api_key == ApiKey::SkidwayAdmin as i16)
    }

    /// The newest version of `R` that both sides speak. Topics go by name in it.
    pub fn version<R: Request>(&self) -> Result<i16> {
        let spoken = spoken_versions(R::KEY);
        let served = self.served.iter().find(|it| it.api_key == R::KEY as i16);
        let common = |served: &ApiVersion| {
            let newest = served.max_version.min(*spoken.end());
            (newest >= served.min_version.max(*spoken.start())).then_some(newest)
        };
        served.and_then(common).ok_or_else(|| Error::Unsupported {
            address: self.address.clone(),
            key: R::KEY,
        })
    }

    pub fn call<R: Request>(&mut self, request: &R) -> Result<R::Response> {
        self.send(request)?;
        self.receive::<R>()
    }

    /// For a request whose later versions mean something else.
    pub fn call_at_most<R: Request>(&mut self, request: &R, most: i16) -> Result<R::Response> {
        let version = self.version::<R>()?.min(most);
        self.renew_login()?;
        self.send_as(request, version)?;
        let frame = self.read_frame()?;
        self.decode::<R>(&frame, version)
    }

    pub fn is_renewal_due(&self) -> bool {
        (self.renewal.as_ref()).is_some_and(|(due, _)| *due <= Instant::now())
    }

    /// Logs in again if that is due. No answer may be outstanding.
    pub fn renew_login(&mut self) -> Result<()> {
        let due = self.renewal.take_if(|(due, _)| *due <= Instant::now());
        due.map_or(Ok(()), |(_, account)| account.log_in(self))
    }

    /// Sends without waiting. Unless no answer is due, [`Self::receive`] must come next.
    pub fn send<R: Request>(&mut self, request: &R) -> Result<()> {
        self.renew_login()?;
        self.send_as(request, self.version::<R>()?)
    }

    pub fn receive<R: Request>(&mut self) -> Result<R::Response> {
        let frame = self.read_frame()?;
        self.decode::<R>(&frame, self.version::<R>()?)
    }

    /// How long the broker may stay silent.
    pub fn set_timeout(&mut self, timeout: Duration) -> Result<()> {
        self.timeout = timeout;
        self.stream
            .set_timeout(timeout)
            .map_err(|cause| self.disconnected(cause))
    }

    /// It is ready for requests, and nothing has been read ahead.
    pub fn stream(&mut self) -> &mut Stream {
        &mut self.stream
    }

    fn send_as<R: Request>(&mut self, request: &R, version: i16) -> Result<()> {
        self.correlation_id = self.correlation_id.wrapping_add(1);
        let mut writer = Writer::new();
        write_request(
            &mut writer,
            version,
            self.correlation_id,
            &self.client_id,
            request,
        );
        let written = self.stream.write_all(&writer.into_bytes());
        written.map_err(|cause| self.disconnected(cause))
    }

    fn read_frame(&mut self) -> Result<Bytes> {
        let mut prefix = [0; 4];
        self.read_exact(&mut prefix)?;
        let length = u32::from_be_bytes(prefix) as usize;
        if prefix.starts_with(&TLS_ALERT) {
            return Err(self.malformed(
                "it speaks TLS; give --command-config a file with its security.protocol".into(),
            ));
        } else if length > RESPONSE_LENGTH_MAX {
            return Err(self.malformed(format!("its answer begins \"{}\"", prefix.escape_ascii())));
        }
        let mut frame = vec![0; length];
        self.read_exact(&mut frame)?;
        Ok(frame.into())
    }

    fn read_exact(&mut self, buffer: &mut [u8]) -> Result<()> {
        let read = self.stream.read_exact(buffer);
        read.map_err(|cause| self.disconnected(cause))
    }

    fn decode<R: Request>(&self, frame: &Bytes, version: i16) -> Result<R::Response> {
        match read_response::<R>(frame, version) {
            Ok((id, response)) if id == self.correlation_id => Ok(response),
            Ok(_) => Err(self.malformed("it answered a request that was not made".into())),
            Err(error) => Err(self.malformed(format!("in its {:?} answer, {error}", R::KEY))),
        }
    }

    fn malformed(&self, cause: String) -> Error {
        Error::Malformed {
            address: self.address.clone(),
            cause,
        }
    }

    fn disconnected(&self, cause: io::Error) -> Error {
        let address = self.address.clone();
        let cause = match cause.kind() {
            ErrorKind::InvalidData => return Error::Tls { address, cause },
            ErrorKind::UnexpectedEof => io::Error::other("the other side closed the connection"),
            ErrorKind::WouldBlock | ErrorKind::TimedOut => {
                io::Error::other(format!("no answer within {:?}", self.timeout))
            }
            _ => cause,
        };
        Error::Disconnected { address, cause }
    }
}
