//! The bridge's thread: passes messages between local connections and the stream.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use accelkit_model::Logged;
use accelkit_os::descriptor::OwnedFd;
use accelkit_os::poll::Poller;

use super::copies::Copies;
use super::endpoints::{Endpoints, ProxyEvent, id_of};
use super::frame::{Attachment, Frame};
use super::mirrors::Mirrors;
use super::stream::{Reader, Stream, Writer};
use crate::link::Incoming;
use crate::{Body, Endpoint, Head, Heartbeat, Link, Message, Part, Reach, Trust, Waker, now};

const INPUT: u64 = 0;
const OUTPUT: u64 = 1;
const WAKER: u64 = 2;
/// The id of the endpoint and of the heartbeat that each side offers from the start.
const OFFERED: u64 = 0;

/// How often heartbeats are compared with their mirrors, for a while after any activity.
const TICK: Duration = Duration::from_millis(20);
const ACTIVE_FOR: Duration = Duration::from_secs(1);
const KEEP_ALIVE: Duration = Duration::from_millis(250);
/// A longer gap between two ticks means that this process was stopped, and could hear nothing.
const LONGEST_GAP: Duration = Duration::from_secs(1);

/// The two ends number their connections apart.
#[derive(Clone, Copy, Debug)]
pub enum Side {
    Parent,
    Agent,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// By this side, or by the end of the stream.
    Closed,
    Silent,
    Failed(String),
}

#[derive(Debug)]
pub(super) struct Control {
    pub waker: Waker,
    pub is_closing: AtomicBool,
}

#[derive(Debug)]
struct Connection {
    link: Arc<Link>,
    /// The first waits for its memory to be copied, and the rest keep their order behind it.
    queue: VecDeque<Message>,
    /// How many parts of the first need no more copying.
    parts_ready: usize,
    is_closed: bool,
}

#[derive(Debug)]
pub(super) struct Router {
    reader: Reader,
    routes: Routes,
    control: Arc<Control>,
    timeout: Duration,
    silence: Duration,
    last_tick: Instant,
    last_keep_alive: Instant,
    is_output_full: bool,
}

/// All but the reader, from which payloads are borrowed.
#[derive(Debug)]
struct Routes {
    writer: Writer,
    poller: Poller,
    last_key: u64,
    last_activity: Instant,
    connections: HashMap<u64, Connection>,
    /// The connections that have something to send, in the order of their turns.
    turns: VecDeque<u64>,
    endpoints: Endpoints,
    mirrors: Mirrors,
    copies: Copies,
}

impl Router {
    pub fn new(side: Side, stream: Stream, timeout: Duration) -> io::Result<Self> {
        let (Stream { reader, writer }, start) = (stream, Instant::now());
        let (poller, waker) = (Poller::new()?, Waker::new()?);
        poller.add(&reader.input, INPUT)?;
        poller.add(&waker, WAKER)?;
        let routes = Routes {
            writer,
            poller,
            last_key: WAKER + side as u64,
            last_activity: start,
            connections: HashMap::new(),
            turns: VecDeque::new(),
            endpoints: Endpoints::default(),
            mirrors: Mirrors::default(),
            copies: Copies::new(),
        };
        Ok(Self {
            reader,
            routes,
            control: Arc::new(Control { waker, is_closing: false.into() }),
            timeout,
            silence: Duration::ZERO,
            last_tick: start,
            last_keep_alive: start,
            is_output_full: false,
        })
    }

    pub fn control(&self) -> Arc<Control> {
        self.control.clone()
    }

    pub fn exchange(
        &mut self,
        offered: (Endpoint, Heartbeat),
    ) -> io::Result<(Endpoint, Heartbeat)> {
        let routes = &mut self.routes;
        routes.endpoints.export(OFFERED, &offered.0);
        let status = routes.mirrors.export(OFFERED, offered.1);
        routes.writer.put(&Frame::Status { heartbeat: OFFERED, status }, &[]);
        let mirror = routes.mirrors.update(OFFERED, Heartbeat::new()?.status())?;
        Ok((routes.make_proxy(OFFERED)?, mirror))
    }

    /// The mirrors say why before any connection closes.
    pub fn run(mut self) -> Ending {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
        let ending = self.serve().unwrap_or_else(|error| match error.kind() {
            BrokenPipe | ConnectionReset | UnexpectedEof => Ending::Closed,
            _ => Ending::Failed(error.to_string()),
        });
        self.routes.mirrors.end(match ending {
            _ if self.control.is_closing.load(SeqCst) => Reach::Remote,
            Ending::Silent => Reach::Silent,
            Ending::Closed | Ending::Failed(_) => Reach::Disconnected,
        });
        ending
    }

    fn serve(&mut self) -> io::Result<Ending> {
        loop {
            let is_active = self.routes.last_activity.elapsed() < ACTIVE_FOR;
            let period = if is_active { TICK } else { KEEP_ALIVE };
            if self.last_tick.elapsed() >= period {
                self.tick();
            }
            if self.silence >= self.timeout {
                return Ok(Ending::Silent);
            }
            self.routes.send_queued();
            self.flush()?;
            match self.routes.poller.next(Some(period)) {
                Ok(Some(INPUT)) => self.read()?,
                Ok(Some(WAKER)) => return Ok(Ending::Closed),
                Ok(Some(OUTPUT) | None) => {}
                Ok(Some(key)) => self.routes.read_local(key),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }

    fn read(&mut self) -> io::Result<()> {
        self.reader.fill()?;
        self.silence = Duration::ZERO;
        while let Some((frame, payload)) = self.reader.take()? {
            self.routes.receive(frame, payload);
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        let Routes { writer, poller, .. } = &mut self.routes;
        let is_full = !writer.flush()?;
        match (std::mem::replace(&mut self.is_output_full, is_full), is_full) {
            (false, true) => poller.add_for_room(&writer.output, OUTPUT)?,
            (true, false) => poller.remove(&writer.output),
            _ => {}
        }
        Ok(())
    }

    fn tick(&mut self) {
        let (routes, now) = (&mut self.routes, Instant::now());
        self.silence += LONGEST_GAP.min(now - std::mem::replace(&mut self.last_tick, now));
        if now - self.last_keep_alive >= KEEP_ALIVE {
            self.last_keep_alive = now;
            routes.writer.put(&Frame::KeepAlive, &[]);
        }
        if routes.mirrors.send_requests(self.silence > 3 * KEEP_ALIVE, &mut routes.writer) {
            routes.last_activity = now;
        }
        routes.endpoints.send_waiting();
        routes.send_statuses();
    }
}

impl Routes {
    fn new_key(&mut self) -> u64 {
        self.last_key += 2;
        self.last_key
    }

    fn make_proxy(&mut self, endpoint: u64) -> io::Result<Endpoint> {
        let key = self.new_key();
        let made = self.endpoints.make_proxy(endpoint, &self.poller, key);
        made.inspect_err(|_| self.writer.put(&Frame::Release { endpoint }, &[]))
    }

    fn open(&mut self, key: u64, socket: OwnedFd) -> io::Result<()> {
        self.poller.add(&socket, key)?;
        let (link, queue) = (Link::new(socket, Trust::Full), VecDeque::new());
        self.connections.insert(key, Connection { link, queue, parts_ready: 0, is_closed: false });
        Ok(())
    }

    fn read_local(&mut self, key: u64) {
        self.last_activity = Instant::now();
        if self.connections.contains_key(&key) {
            self.read_connection(key);
            return;
        }
        match self.endpoints.read_proxy(key, &self.poller) {
            ProxyEvent::Connected { endpoint, life, socket } => {
                let link = self.new_key();
                if self.open(link, socket).logged().is_some() {
                    self.writer.put(&Frame::Connect { link, endpoint, life }, &[]);
                }
            }
            ProxyEvent::Released { endpoint } => self.writer.put(&Frame::Release { endpoint }, &[]),
            ProxyEvent::Nothing => {}
        }
    }

    /// Says whether there may be more to read.
    fn read_connection(&mut self, key: u64) -> bool {
        let Some(connection) = self.connections.get_mut(&key).filter(|it| !it.is_closed) else {
            return false;
        };
        let has_turn = !connection.queue.is_empty();
        match connection.link.receive() {
            Incoming::Nothing => return false,
            Incoming::Message(message) => connection.queue.push_back(message),
            Incoming::Closed => {
                self.poller.remove(&*connection.link);
                connection.is_closed = true;
            }
        }
        if !has_turn {
            self.turns.push_back(key);
        }
        true
    }

    /// A death must not overtake the replies that the process sent before it.
    fn send_statuses(&mut self) {
        let changes = self.mirrors.changes();
        if changes.iter().any(|it| it.is_death) {
            for key in self.connections.keys().copied().collect::<Vec<_>>() {
                while self.read_connection(key) {}
            }
            self.send_queued();
        }
        for change in changes {
            if !change.is_death || !self.connections.values().any(|it| it.is_closed) {
                self.mirrors.send(change, &mut self.writer);
            }
        }
    }

    /// Gives each connection a message or a chunk in turn, until all wait for the window.
    fn send_queued(&mut self) {
        self.copies.send_releases(&mut self.writer);
        let mut blocked = Vec::new();
        while let Some(link) = self.turns.pop_front() {
            let Some(connection) = self.connections.get_mut(&link) else { continue };
            let Some(first) = connection.queue.front_mut() else {
                self.connections.remove(&link);
                self.writer.put(&Frame::Close { link }, &[]);
                continue;
            };
            let unsent = first.parts[connection.parts_ready..].iter().find_map(|part| match part {
                Part::Shared(it)
                    if Heartbeat::in_memory(it).is_none() && !self.copies.is_sent(it) =>
                {
                    Some(it)
                }
                _ => {
                    connection.parts_ready += 1;
                    None
                }
            });
            if let Some(memory) = unsent {
                if !self.copies.window.has_room() {
                    blocked.push(link);
                    continue;
                }
                let Err(error) = self.copies.send_chunk(memory, &mut self.writer) else {
                    self.turns.push_back(link);
                    continue;
                };
                first.body = Body::Lost(format!("its memory could not be read: {error}"));
            }
            let ready = connection.queue.pop_front();
            connection.parts_ready = 0;
            if connection.is_closed || !connection.queue.is_empty() {
                self.turns.push_back(link);
            }
            ready.into_iter().for_each(|message| self.send_message(link, message));
        }
        self.turns.extend(blocked);
    }

    fn send_message(&mut self, link: u64, Message { head, body, parts }: Message) {
        let Head { call, kind, times } = head;
        let body = match body {
            Body::Inline(bytes) => Ok(bytes),
            Body::Attached(memory) => Ok(memory.to_vec()),
            Body::Lost(cause) => Err(io::Error::other(cause)),
        };
        match body.and_then(|body| Ok((body, self.attach(&parts)?))) {
            Ok((body, parts)) => {
                let now = now();
                let ages = times.map(|time| (time > 0).then(|| now.saturating_sub(time)));
                self.writer.put(&Frame::Message { link, call, kind, ages, parts }, &body);
            }
            Err(error) => {
                self.writer.put(&Frame::Loss { link, call, kind }, error.to_string().as_bytes());
            }
        }
    }

    fn attach(&mut self, parts: &[Part]) -> io::Result<Vec<Attachment>> {
        let describe = |part: &Part| match part {
            Part::Shared(memory) => Ok(Heartbeat::in_memory(memory)
                .map_or(Attachment::Memory(memory.id()), |it| self.mirrors.attach(it))),
            Part::Endpoint(endpoint) => id_of(endpoint).map(|id| {
                let original = self.endpoints.original_of(id);
                original.map_or(Attachment::Endpoint(id), Attachment::ReturnedEndpoint)
            }),
            _ => Err(io::Error::other("it was packed for a receiver on the sender's host")),
        };
        let attachments: Vec<_> = parts.iter().map(describe).collect::<io::Result<_>>()?;
        // Only a message that is sent may keep an actor alive.
        for pair in attachments.iter().zip(parts) {
            if let (&Attachment::Endpoint(id), Part::Endpoint(endpoint)) = pair {
                self.endpoints.export(id, endpoint);
            }
        }
        Ok(attachments)
    }

    fn receive(&mut self, frame: Frame, payload: &[u8]) {
        if !matches!(frame, Frame::KeepAlive) {
            self.last_activity = Instant::now();
        }
        match frame {
            Frame::KeepAlive => {}
            Frame::Connect { link, endpoint, life } => {
                let socket = self.endpoints.connect(endpoint, life);
                if socket.and_then(|it| self.open(link, it)).logged().is_none() {
                    self.writer.put(&Frame::Close { link }, &[]);
                }
            }
            Frame::Message { link, call, kind, ages, parts } => {
                let now = now();
                let times = ages.map(|age| age.map_or(0, |age| now.saturating_sub(age)));
                // Each endpoint needs its proxy, which releases it, even if another part has failed.
                let parts: Vec<_> = parts.into_iter().map(|it| self.detach(it)).collect();
                self.deliver(
                    link,
                    Head { call, kind, times },
                    payload,
                    parts.into_iter().collect(),
                );
            }
            Frame::Loss { link, call, kind } => {
                let cause = io::Error::other(String::from_utf8_lossy(payload));
                self.deliver(link, Head { call, kind, times: [0; 2] }, &[], Err(cause));
            }
            Frame::Close { link } => self.close(link),
            Frame::Release { endpoint } => self.endpoints.release(endpoint),
            Frame::Chunk(chunk) => {
                self.copies.receive_chunk(&chunk, payload);
                self.writer.put(&Frame::Acknowledge, &[]);
            }
            Frame::Acknowledge => self.copies.window.note_acknowledged(Instant::now()),
            Frame::Forget { memory } => self.copies.forget(memory),
            Frame::Ask { heartbeat } => {
                _ = self.mirrors.exported(heartbeat).map(|it| it.feel()).logged()
            }
            Frame::Status { heartbeat, status } => {
                _ = self.mirrors.update(heartbeat, status).logged()
            }
        }
    }

    fn detach(&mut self, attachment: Attachment) -> io::Result<Part> {
        Ok(match attachment {
            Attachment::Memory(id) => Part::Shared(self.copies.copy_of(id)?),
            Attachment::Endpoint(id) => Part::Endpoint(self.make_proxy(id)?),
            Attachment::Heartbeat(id, status) => Part::Shared(self.mirrors.update(id, status)?.0),
            Attachment::ReturnedEndpoint(id) => Part::Endpoint(self.endpoints.exported(id)?),
            Attachment::ReturnedHeartbeat(id) => Part::Shared(self.mirrors.exported(id)?.0),
        })
    }

    /// If not even the reason for a loss can be sent, the connection closes, so that nobody waits.
    fn deliver(&mut self, key: u64, head: Head, body: &[u8], parts: io::Result<Vec<Part>>) {
        let Some(Connection { link, .. }) = self.connections.get(&key) else { return };
        let sent = parts.and_then(|parts| link.send(head, body, parts));
        if sent.or_else(|it| link.send_loss(head, it.to_string().as_bytes())).logged().is_none() {
            self.close(key);
            self.writer.put(&Frame::Close { link: key }, &[]);
        }
    }

    fn close(&mut self, key: u64) {
        if let Some(connection) = self.connections.remove(&key).filter(|it| !it.is_closed) {
            self.poller.remove(&*connection.link);
        }
    }
}
