//! Has Ctrl-C say that the operation which was being followed goes on.

use signal_hook::consts::SIGINT;
use signal_hook::low_level::emulate_default_handler;
use tokio::signal::ctrl_c;

use crate::output::aside;

pub(super) async fn unless_interrupted<T>(id: &str, follow: impl Future<Output = T>) -> T {
    tokio::select! {
        biased;
        Ok(()) = ctrl_c() => {
            // The terminal has left `^C` on this line. A command that is folded cannot be pasted.
            aside(vec![format!(
                "\nInterrupted. The operation {id} goes on.\n\
                 To follow it: berth operation watch {id}\n\
                 To stop it:   berth operation cancel {id}"
            )]);
            die()
        }
        ended = follow => {
            // tokio never gives the signal back, and the command may have more to do.
            tokio::spawn(async { ctrl_c().await.map(|()| die()) });
            ended
        }
    }
}

/// By the signal and not with a code, so that a shell leaves the loop that this ran in.
fn die() -> ! {
    emulate_default_handler(SIGINT).ok();
    std::process::exit(128 + SIGINT)
}
