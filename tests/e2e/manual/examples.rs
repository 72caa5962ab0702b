//! The clients in examples/.

use std::process::Stdio;

use anyhow::{Result, ensure};
use berth_proto::v1::{AllocationState, ListAllocationsRequest};
use berth_testkit::{NodeSpec, Server, eventually, output_of, tool};

use super::root;
use crate::calls::cluster;
use crate::deployment::{Berth, Mode};

#[tokio::test]
async fn the_example_clients_outlast_an_outage_and_allocate_confirm_and_release() -> Result<()> {
    let mut berth = Berth::start(Mode::Embedded).await?;
    let _plane = berth.add(cluster("a"), NodeSpec::several(1, "4", "8Gi")).await?;
    let stubs = berth.folder.path().to_owned();
    let mut generate = tool("python")?;
    generate.current_dir(root()).args(["-m", "grpc_tools.protoc", "-Iproto"]);
    generate.args(
        ["--python_out", "--grpc_python_out"].map(|flag| format!("{flag}={}", stubs.display())),
    );
    for entry in std::fs::read_dir(root().join("proto/berth/v1"))? {
        generate.arg(entry?.path().strip_prefix(root())?);
    }
    output_of(generate.stdin(Stdio::null()))?;
    let mut python = tool("python")?;
    python
        .envs(&berth.settings)
        .env("PYTHONPATH", &stubs)
        .arg(root().join("examples/python/allocate.py"));

    for (number, mut example) in [python, berth.command("berth-example")?].into_iter().enumerate() {
        berth.kill();
        let mut example =
            Server::start(&mut example, &stubs.join(format!("example-{number}.log")))?;
        eventually(async || {
            ensure!(example.log().contains("retrying"), "{}", example.log());
            Ok(())
        })
        .await?;
        berth.restart().await?;
        assert!(example.ended().await?.success(), "{}", example.log());
        assert!(example.log().ends_with("placed on a\nconfirmed\nreleased\n"), "{}", example.log());
    }
    let made = berth.allocations(ListAllocationsRequest::default()).await?;
    assert!(made.iter().map(|allocation| allocation.state()).eq([AllocationState::Released; 2]));
    Ok(())
}
