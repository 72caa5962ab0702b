//! A primary that is demoted, a pooler, and whom Berth believes that it has reached.

use berth_testkit::relay::Relay;
use berth_testkit::{Authority, PgBouncer, Signal};

use super::*;
use crate::deployment::{Mode, get};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn berth_leaves_a_demoted_primary_for_the_promoted_one() -> Result<()> {
    let (mut berth, fleet) = (Berth::start(Mode::Separate).await?, stub_fleet(1)?);
    let (address, standby) =
        tokio::try_join!(Relay::start(&berth.postgres().port), berth.postgres().standby())?;
    berth.postgres().query("ALTER SYSTEM SET synchronous_standby_names = '*'")?;
    berth.postgres().query("SELECT pg_reload_conf()")?;
    berth.restart_with("BERTH_DATABASE_URL", address.postgres_url()).await?;
    berth.add_stub(&fleet, "a").await?;
    let before = berth.allocate(small("before")).await?;

    // Its connections stay open, as they do where a provider demotes a server.
    berth.postgres().query("ALTER SYSTEM SET default_transaction_read_only = on")?;
    berth.postgres().query("SELECT pg_reload_conf()")?;
    eventually(async || {
        let (is_well, said) = berth.doctor(&[])?;
        ensure!(!is_well && said.contains("the database is read-only"), "{said}");
        ensure!(berth.logs().contains("the database is read-only"), "no write has failed yet");
        Ok(())
    })
    .await?;
    let refused = berth.allocate(small("during")).await.unwrap_err();
    assert!(
        refused.code() == tonic::Code::Unavailable && refused.message().contains("read-only"),
        "{refused}"
    );
    standby.query("SELECT pg_promote()")?;
    address.lead_to(&standby.port);

    // A read must leave the old server too, which has never heard of this allocation.
    resumes(async || Ok(berth.allocation(&berth.allocate(small("during")).await?.id).await?))
        .await?;
    assert_eq!(berth.allocate(small("before")).await?.id, before.id);
    assert_eq!(standby.query("SELECT count(*) FROM allocations")?.trim(), "2");
    resumes(async || get(&berth.http[1], "/readyz").await).await.map(drop)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs pgbouncer on the PATH"]
async fn behind_pgbouncer_sessions_keep_their_settings_and_transactions_are_refused() -> Result<()>
{
    let (mut berth, fleet) = (Berth::start(Mode::Separate).await?, stub_fleet(1)?);
    // The server's own defaults are the opposite of what Berth needs.
    berth.postgres().query(
        "ALTER DATABASE postgres SET synchronous_commit = off;
        CREATE TABLE seen (settings text);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            INSERT INTO seen SELECT current_setting('synchronous_commit') || ' '
                || current_setting('idle_in_transaction_session_timeout');
            RETURN NULL;
        END $$;
        CREATE TRIGGER note AFTER INSERT ON allocations FOR EACH ROW EXECUTE FUNCTION note();
        CREATE TRIGGER note AFTER INSERT ON clusters FOR EACH ROW EXECUTE FUNCTION note()",
    )?;
    let sessions = PgBouncer::start(berth.postgres(), "session").await?;
    berth.restart_with("BERTH_DATABASE_URL", sessions.url()).await?;
    berth.add_stub(&fleet, "a").await?;
    berth.allocate(small("first")).await?;
    assert_eq!(berth.postgres().query("SELECT settings FROM seen")?, "on 3s\non 3s\n");

    // Again with server connections that an earlier client has left in the pool.
    let transactions = PgBouncer::start(berth.postgres(), "transaction").await?;
    for _ in 0..3 {
        let (is_well, said) = berth.doctor(&[("BERTH_DATABASE_URL", &transactions.url())])?;
        assert!(!is_well && said.contains("set PgBouncer's pool_mode to session"), "{said}");
    }
    let mut allocator = berth.command("berth-allocator")?;
    let said = berth_testkit::output_of(allocator.env("BERTH_DATABASE_URL", transactions.url()));
    assert!(said.unwrap_err().to_string().contains("a pooler in transaction mode"));
    Ok(())
}

/// psql is the judge: with each URL, Berth gets in exactly where libpq does.
#[tokio::test]
async fn sslrootcert_means_what_it_does_in_libpq() -> Result<()> {
    let mut berth = Berth::start(Mode::Separate).await?;
    berth.kill();
    let (ours, other) = (Authority::new("ours")?, Authority::new("other")?);
    let (server, client) = (ours.issue("db", "DNS:localhost")?, ours.issue("berth", "")?);
    berth.backing.as_mut().unwrap().0.require_tls(&ours, &server).await?;
    let [ours, other, certificate, key] =
        [ours.certificate(), other.certificate(), client.certificate, client.key]
            .map(|file| file.display().to_string());
    let by_address = format!("{}?sslcert={certificate}&sslkey={key}", berth.postgres().url());
    let by_name = by_address.replace("@127.0.0.1", "@localhost") + "&hostaddr=127.0.0.1";

    let cases = [
        (&by_address, "sslmode=require".into(), &other, true),
        (&by_address, format!("sslmode=require&sslrootcert={ours}"), &other, true),
        (&by_address, format!("sslmode=require&sslrootcert={other}"), &ours, false),
        (&by_address, format!("sslmode=verify-ca&sslrootcert={other}"), &ours, false),
        (&by_address, format!("sslmode=verify-full&sslrootcert={ours}"), &ours, false),
        (&by_name, format!("sslmode=verify-full&sslrootcert={ours}"), &other, true),
        (&by_name, "sslrootcert=system".into(), &ours, true),
        (&by_name, "sslrootcert=system".into(), &other, false),
        (&by_name, "sslmode=require&sslrootcert=system".into(), &ours, false),
    ];
    for (url, parameters, system, gets_in) in cases {
        let url = format!("{url}&{parameters}");
        let mut psql = berth_testkit::tool("psql")?;
        psql.envs([("HOME", berth.folder.path()), ("SSL_CERT_FILE", system.as_ref())]);
        let judged = berth_testkit::output_of(psql.args(["-d", &url, "-c", "SELECT 1"]));
        let (is_well, said) =
            berth.doctor(&[("BERTH_DATABASE_URL", &url), ("SSL_CERT_FILE", system)])?;
        assert_eq!(
            (judged.is_ok(), is_well),
            (gets_in, gets_in),
            "{parameters}: {judged:?}, {said}"
        );
        assert!(
            is_well || said.contains("certificate") || said.contains("needs sslmode"),
            "{said}"
        );
    }
    let missing = format!("{by_address}&sslmode=require&sslrootcert=ca.pem");
    let (_, said) = berth.doctor(&[("BERTH_DATABASE_URL", &missing)])?;
    assert!(said.contains("the sslrootcert ca.pem cannot be read"), "{said}");
    Ok(())
}

#[tokio::test]
async fn a_new_leader_reads_no_receipts_and_still_replays_them() -> Result<()> {
    let (mut berth, fleet) = (Berth::start(Mode::Separate).await?, stub_fleet(1)?);
    berth.add_stub(&fleet, "a").await?;
    let create = async |berth: &Berth| {
        let request =
            CreatePoolRequest { pool: Some(pool("blue", &["a"])), request_id: "id".into() };
        anyhow::Ok(berth.client.pools().create_pool(request).await?.into_inner())
    };
    let first = create(&berth).await?;
    berth.postgres().query(
        "INSERT INTO receipts (method, request_id, digest, reply, create_time)
            SELECT method, n, digest, reply, create_time FROM receipts, generate_series(1, 20000) n;
        ANALYZE receipts",
    )?;
    let rows_read = async |berth: &mut Berth| {
        // A connection reports its counts when it ends.
        for server in &mut berth.servers {
            server.signal(Signal::TERM)?;
            server.ended().await?;
        }
        let open = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'berth'";
        eventually(async || (berth.number(open)? == 0).then_some(()).context("still open")).await?;
        berth.number("SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables WHERE relname = 'receipts'")
    };
    let before = rows_read(&mut berth).await?;
    berth.restart().await?;
    assert_eq!(create(&berth).await?, first);
    let read = rows_read(&mut berth).await? - before;
    assert!((1..20).contains(&read), "{read} receipts were read");
    Ok(())
}
