//! A deadline that passes, as Python's grpcio hears of it.

use berth_testkit::{output_of, tool};
use prost::Message;

use super::*;
use crate::deployment::Mode;
use crate::faults::rig::Program;

const CALLER: &str = "
import grpc, sys
call = grpc.insecure_channel(sys.argv[1]).unary_unary('/berth.v1.ClusterService/RegisterCluster')
for millis in range(2, 42):
    try:
        call(bytes.fromhex(sys.argv[2]), timeout=millis / 1000)
    except grpc.RpcError as error:
        print(error.code().name)
";

#[tokio::test]
async fn a_passed_deadline_is_deadline_exceeded_from_a_leader_and_through_a_standby() -> Result<()>
{
    let berth = Berth::start(Mode::Separate).await?;
    let standby = Program::start(&berth, "berth-allocator").await?;
    let hung = std::net::TcpListener::bind("127.0.0.1:0")?;
    let mut kubeconfig = stub_fleet(1)?.kubeconfig(0);
    kubeconfig["clusters"][0]["cluster"]["server"] =
        format!("http://{}", hung.local_addr()?).into();
    let request = RegisterClusterRequest {
        cluster: Some(cluster("a")),
        kubeconfig: kubeconfig.to_string(),
        ..Default::default()
    };
    for address in [&berth.address, &standby.address] {
        let arguments = ["-c", CALLER, &address.to_string(), &hex::encode(request.encode_to_vec())];
        assert_eq!(output_of(tool("python")?.args(arguments))?, "DEADLINE_EXCEEDED\n".repeat(40));
    }
    Ok(())
}
