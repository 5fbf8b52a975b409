//! A tokio daemon with two faults: it uses too much CPU, and its requests are slow for another
//! reason. docs/tutorial.md finds the first, and docs/async.md the second.
//!
//!     cargo flamegraph -- 300
//!     cargo flamegraph --async -- 300
//!
//! It serves so many requests, or goes on until it is stopped.
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Semaphore;
use tokio::time::sleep;

const CLIENTS: u64 = 10;
const CONNECTIONS: usize = 2;
const BANNED_USERS: u64 = 300_000;

struct Service {
    banned: Vec<u64>,
    connections: Semaphore,
}

#[inline(never)]
fn is_banned(banned: &[u64], user: u64) -> bool {
    banned.iter().any(|&other| other == user)
}

#[inline(never)]
fn render_page(user: u64) -> String {
    (0..400).map(|row| format!("<li>{user}: {row}</li>")).collect()
}

async fn query_backend(service: &Service) {
    let _connection = service.connections.acquire().await.unwrap();
    sleep(Duration::from_millis(4)).await;
}

async fn handle(service: &Service, user: u64) -> usize {
    if is_banned(&service.banned, user) {
        return 0;
    }
    query_backend(service).await;
    render_page(user).len()
}

async fn serve(service: Arc<Service>, client: u64, requests: u64) -> usize {
    let mut bytes = 0;
    for request in 0..requests {
        bytes += handle(&service, 2 * (client + request * CLIENTS) % BANNED_USERS + 1).await;
    }
    bytes
}

fn main() {
    let requests = std::env::args().nth(1).map_or(u64::MAX, |count| count.parse().unwrap());
    let service = Arc::new(Service {
        banned: (0..BANNED_USERS).map(|number| 2 * number).collect(),
        connections: Semaphore::new(CONNECTIONS),
    });
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_time().build().unwrap();
    let clients: Vec<_> = (0..CLIENTS)
        .map(|client| runtime.spawn(serve(service.clone(), client, requests / CLIENTS)))
        .collect();
    let bytes: usize = clients.into_iter().map(|task| runtime.block_on(task).unwrap()).sum();
    println!("served {bytes} bytes");
}
