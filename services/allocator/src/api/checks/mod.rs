//! The deep checks.

use super::{Api, Host};

pub(super) fn serve(host: &mut Host<'_>, _: &Api) -> anyhow::Result<()> {
    let _ = (&host.process, host.settings);
    Ok(())
}
