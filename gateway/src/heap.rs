//! Gives freed memory back to the system. glibc alone keeps what the busiest moment needed, and more as it fragments.

use std::time::Duration;

const TRIM_EVERY: Duration = Duration::from_secs(10);

#[cfg(target_env = "gnu")]
#[allow(unsafe_code, reason = "it has no safe binding, and takes no pointer")]
unsafe extern "C" {
    safe fn malloc_trim(spare_bytes: usize) -> std::ffi::c_int;
}

pub async fn keep_trimming() {
    loop {
        tokio::time::sleep(TRIM_EVERY).await;
        #[cfg(target_env = "gnu")]
        let _ = tokio::task::spawn_blocking(|| malloc_trim(0)).await;
    }
}
