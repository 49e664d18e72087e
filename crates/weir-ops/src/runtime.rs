//! The runtime of a command that is not `serve`.

pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(work);
    // A name that does not resolve must not hold up the exit.
    runtime.shutdown_background();
    outcome
}
