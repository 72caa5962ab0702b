//! What the services that share Berth's database run on: settings, storage and a supervised process.

mod data_dir;
mod process;
mod redis_check;
mod rotation;
mod settings;

use std::time::SystemTime;

use berth_model::Timestamp;
pub use berth_process::main;

pub use self::process::{Process, Role};
pub use self::rotation::{Rotated, rotate_keys};
pub use self::settings::{Settings, StorageSettings, interval_up_to};

pub fn now() -> Timestamp {
    SystemTime::now().into()
}
