//! Faults and long loads against the real binary, with stand-in providers. Each is bounded, prints its figures,
//! and panics if a guarantee breaks. Run one with `make soak-NAME`, or all with `make soak`.

mod calls;
mod crashes;
mod payers;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    match std::env::args().nth(1).unwrap_or_default().as_str() {
        "kills" => crashes::kills().await,
        "nodes" => crashes::nodes().await,
        "disk" => crashes::full_disk().await,
        "restart" => calls::restart().await,
        "leaks" => calls::leaks().await,
        "overload" => calls::overload().await,
        "watched" => calls::watched().await,
        other => panic!("there is no soak `{other}`"),
    }
}
