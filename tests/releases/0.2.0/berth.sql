--
-- PostgreSQL database dump
--

\restrict YHf1WzbHZfwGeuLsuQiCwyprimoFqGIWclwpSTldOdHIspnpXc7ao5C2HQVW9Tq

-- Dumped from database version 18.6
-- Dumped by pg_dump version 18.6

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET transaction_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: allocations; Type: TABLE; Schema: public; Owner: berth
--

CREATE TABLE public.allocations (
    id uuid NOT NULL,
    cluster text NOT NULL COLLATE pg_catalog."C",
    pool text COLLATE pg_catalog."C",
    tenant text COLLATE pg_catalog."C",
    application text COLLATE pg_catalog."C",
    state text NOT NULL COLLATE pg_catalog."C",
    idle_since bigint,
    record text NOT NULL,
    version bigint DEFAULT 0 NOT NULL,
    extension text,
    is_drifted boolean DEFAULT false NOT NULL
);


ALTER TABLE public.allocations OWNER TO berth;

--
-- Name: assignments; Type: TABLE; Schema: public; Owner: berth
--

CREATE TABLE public.assignments (
    cluster_id uuid NOT NULL,
    prober text NOT NULL,
    epoch bigint NOT NULL
);


ALTER TABLE public.assignments OWNER TO berth;

--
-- Name: audit_events; Type: TABLE; Schema: public; Owner: berth
--

CREATE TABLE public.audit_events (
    id uuid NOT NULL,
    caller text NOT NULL,
    method text NOT NULL,
    cluster text,
    tenant text,
    body bytea NOT NULL
);


ALTER TABLE public.audit_events OWNER TO berth;

--
-- Name: budgets; Type: TABLE; Schema: public; Owner: berth
--

CREATE TABLE public.budgets (
    cluster text NOT NULL,
    namespace text NOT NULL,
    environment text,
    record text NOT NULL
);


ALTER TABLE public.budgets OWNER TO berth;

--
-- Name: charge_journal; Type: TABLE; Schema: public; Owner: berth
--

CREATE TABLE public.charge_journal (
    version bigint NOT NULL,
    changes bigint NOT NULL,
    record text NOT NULL
)
WITH (toast_tuple_target='8160');


ALTER TABLE public.charge_journal OWNER TO berth;

--
-- Name: clusters; Type: TABLE; Schema: public; Owner: berth
--

CREATE TABLE public.clusters (
    id uuid NOT NULL,
    name text NOT NULL,
    is_probed boolean NOT NULL,
    credentials_revision bigint NOT NULL,
    record text NOT NULL,
    namespace_prefix text
);


ALTER TABLE public.clusters OWNER TO berth;

--
-- Name: decisions; Type: TABLE; Schema: public; Owner: berth
--

CREATE TABLE public.decisions (
    id uuid NOT NULL,
    cluster text COLLATE pg_catalog."C",
    pool text COLLATE pg_catalog."C",
    tenant text COLLATE pg_catalog."C",
    application text COLLATE pg_catalog."C",
    outcome text NOT NULL COLLATE pg_catalog."C",
    body bytea NOT NULL
);


ALTER TABLE public.decisions OWNER TO berth;

--
-- Name: environments; Type: TABLE; Schema: public; Owner: berth
--

CREATE TABLE public.environments (
    tenant text NOT NULL,
    name text NOT NULL,
    id uuid NOT NULL,
    cluster text NOT NULL,
    is_pending boolean NOT NULL,
    record text NOT NULL
);


ALTER TABLE public.environments OWNER TO berth;

--
-- Name: grants; Type: TABLE; Schema: public; Owner: berth
--

CREATE TABLE public.grants (
    allocation uuid NOT NULL,
    cluster text NOT NULL,
    namespace text NOT NULL,
    is_abandoned boolean NOT NULL,
    retry_time bigint NOT NULL,
    kinds text
);


ALTER TABLE public.grants OWNER TO berth;

--
-- Name: health_records; Type: TABLE; Schema: public; Owner: berth
--

CREATE TABLE public.health_records (
    cluster_id uuid NOT NULL,
    record_time bigint NOT NULL,
    status text NOT NULL,
    message text NOT NULL,
    ready_nodes bigint NOT NULL,
    total_nodes bigint NOT NULL,
    version text NOT NULL,
    probe_time bigint,
    latency_micros bigint NOT NULL,
    checks text
);


ALTER TABLE public.health_records OWNER TO berth;

--
-- Name: leases; Type: TABLE; Schema: public; Owner: berth
--

CREATE TABLE public.leases (
    name text NOT NULL,
    holder text NOT NULL,
    address text NOT NULL,
    epoch bigint NOT NULL,
    expire_time bigint NOT NULL
);


ALTER TABLE public.leases OWNER TO berth;

--
-- Name: machine_records; Type: TABLE; Schema: public; Owner: berth
--

CREATE TABLE public.machine_records (
    cluster_id uuid NOT NULL,
    kind text NOT NULL,
    revision bigint NOT NULL,
    record text NOT NULL
);


ALTER TABLE public.machine_records OWNER TO berth;

--
-- Name: operations; Type: TABLE; Schema: public; Owner: berth
--

CREATE TABLE public.operations (
    id uuid NOT NULL,
    "position" bigint NOT NULL,
    lane text NOT NULL,
    kind text NOT NULL,
    cluster text,
    tenant text,
    subject text NOT NULL,
    parent uuid,
    state text NOT NULL,
    is_cancel_requested boolean NOT NULL,
    claims bigint NOT NULL,
    lease_end bigint NOT NULL,
    end_time bigint,
    commission text NOT NULL,
    progress text NOT NULL
);


ALTER TABLE public.operations OWNER TO berth;

--
-- Name: placements; Type: TABLE; Schema: public; Owner: berth
--

CREATE TABLE public.placements (
    tenant text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    delete_time bigint,
    record text NOT NULL
);


ALTER TABLE public.placements OWNER TO berth;

--
-- Name: pools; Type: TABLE; Schema: public; Owner: berth
--

CREATE TABLE public.pools (
    name text NOT NULL,
    record text NOT NULL
);


ALTER TABLE public.pools OWNER TO berth;

--
-- Name: receipts; Type: TABLE; Schema: public; Owner: berth
--

CREATE TABLE public.receipts (
    method text NOT NULL,
    request_id text NOT NULL,
    digest bigint NOT NULL,
    reply bytea NOT NULL,
    create_time bigint NOT NULL,
    owner text
);


ALTER TABLE public.receipts OWNER TO berth;

--
-- Name: restraints; Type: TABLE; Schema: public; Owner: berth
--

CREATE TABLE public.restraints (
    cluster text NOT NULL,
    subject text NOT NULL,
    cause text NOT NULL,
    is_complete boolean NOT NULL
);


ALTER TABLE public.restraints OWNER TO berth;

--
-- Name: rotations; Type: TABLE; Schema: public; Owner: berth
--

CREATE TABLE public.rotations (
    pool text NOT NULL,
    record text NOT NULL
);


ALTER TABLE public.rotations OWNER TO berth;

--
-- Name: seaql_migrations; Type: TABLE; Schema: public; Owner: berth
--

CREATE TABLE public.seaql_migrations (
    version character varying NOT NULL,
    applied_at bigint NOT NULL
);


ALTER TABLE public.seaql_migrations OWNER TO berth;

--
-- Name: secrets; Type: TABLE; Schema: public; Owner: berth
--

CREATE TABLE public.secrets (
    owner uuid NOT NULL,
    purpose text NOT NULL,
    key_id text NOT NULL,
    sealed bytea NOT NULL
);


ALTER TABLE public.secrets OWNER TO berth;

--
-- Name: tenants; Type: TABLE; Schema: public; Owner: berth
--

CREATE TABLE public.tenants (
    name text NOT NULL,
    record text NOT NULL,
    pools text,
    queueing text
);


ALTER TABLE public.tenants OWNER TO berth;

--
-- Name: tokens; Type: TABLE; Schema: public; Owner: berth
--

CREATE TABLE public.tokens (
    id uuid NOT NULL,
    name text NOT NULL,
    credential text NOT NULL,
    request_id text,
    digest bigint NOT NULL,
    revoke_time bigint,
    revoke_request_id text,
    writes bigint NOT NULL,
    body bytea NOT NULL
);


ALTER TABLE public.tokens OWNER TO berth;

--
-- Name: usage_hours; Type: TABLE; Schema: public; Owner: berth
--

CREATE TABLE public.usage_hours (
    allocation uuid NOT NULL,
    start_time bigint NOT NULL,
    end_time bigint NOT NULL,
    tenant text NOT NULL COLLATE pg_catalog."C",
    application text NOT NULL COLLATE pg_catalog."C",
    cluster text NOT NULL,
    record text NOT NULL
);


ALTER TABLE public.usage_hours OWNER TO berth;

--
-- Data for Name: allocations; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.allocations (id, cluster, pool, tenant, application, state, idle_since, record, version, extension, is_drifted) FROM stdin;
01a2d0cb-6876-7001-8787-a61258e78c91	a	\N	\N	old	RELEASED	1798799321271	{"id":"01a2d0cb-6876-7001-8787-a61258e78c91","cluster":"a","state":"RELEASED","workload":{"demand":[{"name":"app","kind":"app","replicas":1,"requests":{"cpu":100,"memory":134217728,"pods":1},"storage":2147483648}],"application":"old","hold_ttl":900000},"observed_replicas":0,"decision":"01a2d0cb-6876-7000-9856-90045c1418d0","request":{"id":"cli-2edabc543b4c5114b0b07f0dd9c2b44d","digest":7455656148519448993},"create_time":1798799321206,"end_time":1798799321271}	68719476740	\N	f
01a2d0cb-6814-7001-92c0-57d60ee50d35	a	\N	\N	\N	RESERVED	\N	{"id":"01a2d0cb-6814-7001-92c0-57d60ee50d35","cluster":"a","state":"RESERVED","workload":{"demand":[{"name":"app","kind":"app","replicas":1,"requests":{"cpu":1000,"memory":1073741824,"pods":1},"storage":2147483648}],"hold_ttl":900000},"hold":{"expire_time":1798800221108,"spots":[{"node-1":1}]},"observed_replicas":0,"observed":{"ready":0,"pending":0,"requests":{"cpu":0,"memory":0,"pods":0},"is_stale":true},"decision":"01a2d0cb-6814-7000-a481-7fa9b1c9a284","request":{"id":"before-the-backup","digest":3489323675912785964},"create_time":1798799321108}	206158430208	\N	f
01a2d0cb-683d-7001-a6d3-989b3a96556b	a	\N	acme	shop	RESERVED	\N	{"id":"01a2d0cb-683d-7001-a6d3-989b3a96556b","cluster":"a","state":"RESERVED","workload":{"demand":[{"name":"app","kind":"app","replicas":1,"requests":{"cpu":1000,"memory":134217728,"pods":1},"storage":2147483648}],"tenant":"acme","application":"shop","hold_ttl":900000},"hold":{"expire_time":1798800221149,"spots":[{"node-2":1}]},"observed_replicas":0,"observed":{"ready":0,"pending":0,"requests":{"cpu":0,"memory":0,"pods":0},"is_stale":true},"decision":"01a2d0cb-683d-7000-b804-2391aba99d52","request":{"id":"cli-6ae0051c23f7ad700e1dfadf6af51e4e","digest":6058114124835018742},"create_time":1798799321149}	206158430209	\N	f
01a2d0cb-6939-7002-a0ce-5a70f4aa5bdc	a	\N	acme	api	RESERVED	\N	{"id":"01a2d0cb-6939-7002-a0ce-5a70f4aa5bdc","cluster":"a","state":"RESERVED","workload":{"demand":[{"name":"app","kind":"app","replicas":1,"requests":{"cpu":1000,"memory":134217728,"pods":1},"storage":2147483648}],"tenant":"acme","application":"api","hold_ttl":900000},"hold":{"expire_time":253402300799000,"spots":[{"node-2":1}]},"observed_replicas":0,"observed":{"ready":0,"pending":0,"requests":{"cpu":0,"memory":0,"pods":0},"is_stale":true},"decision":"01a2d0cb-6939-7001-8467-1d9ac7516c27","create_time":1798799321401}	206158430210	{"release_when_finished":false,"priority":5,"is_of_placement":true,"is_preemptible":true,"jobs":{}}	f
01a2d0cb-914f-7001-8229-b3fba19b09c4	a	\N	\N	new	RESERVED	\N	{"id":"01a2d0cb-914f-7001-8229-b3fba19b09c4","cluster":"a","state":"RESERVED","workload":{"demand":[{"name":"app","kind":"app","replicas":1,"requests":{"cpu":100,"memory":134217728,"pods":1},"storage":2147483648}],"application":"new","hold_ttl":900000},"hold":{"expire_time":1798800231663,"spots":[{"node-1":1}]},"observed_replicas":0,"observed":{"ready":0,"pending":0,"requests":{"cpu":0,"memory":0,"pods":0},"is_stale":true},"decision":"01a2d0cb-914f-7000-9cc2-8adc7ecdc2af","request":{"id":"cli-5f4f2f9ad8c1d957b8fb2c7f20d79fc1","digest":2926571828079721834},"create_time":1798799331663}	206158430213	\N	f
01a2d0cb-69b8-7001-b36b-35b14fbfb7a8	a	\N	acme	wiki	ACTIVE	\N	{"id":"01a2d0cb-69b8-7001-b36b-35b14fbfb7a8","cluster":"a","state":"ACTIVE","workload":{"demand":[{"name":"wiki","kind":"app","replicas":1,"requests":{"cpu":100,"memory":0,"pods":1},"storage":0,"surge":1,"pod_labels":{"app":"wiki"},"template":4546892448097385405,"runs":"always"}],"tenant":"acme","application":"wiki","pods":{"namespace":"acme-wiki-c2e1b069"},"hold_ttl":900000},"observed_replicas":1,"observed":{"ready":1,"pending":0,"requests":{"cpu":100,"memory":0,"pods":1},"is_stale":true},"running":[{"nodes":{"node-2":1}}],"decision":"01a2d0cb-69b8-7000-878f-bc01525576a3","create_time":1798799321528}	206158430211	{"release_when_finished":false,"jobs":{},"pods":[["wiki",4546892448097385405,{"namespace":"acme-wiki-c2e1b069","labels":{"app":"wiki","pod-template-hash":"Deployment/acme-wiki-c2e1b069/wiki"},"resources":{"containers":[{"requests":{"cpu":"100m"}}]},"revision":4546892448097385405,"max_unavailable":{"percent":25},"breaches":{"restricted":"does not set runAsNonRoot"}}]],"brought":{"objects":{},"counts":{"":{"count/secrets":1},"acme-wiki-c2e1b069":{"count/deployments.apps":1,"count/replicasets.apps":1}}}}	f
01a2d0cb-7036-7001-9205-f5b8f09a30df	a	\N	late	wiki	PAUSED	\N	{"id":"01a2d0cb-7036-7001-9205-f5b8f09a30df","cluster":"a","state":"PAUSED","suspended_from":"ACTIVE","workload":{"demand":[{"name":"wiki","kind":"app","replicas":1,"requests":{"cpu":100,"memory":0,"pods":1},"storage":0,"surge":1,"pod_labels":{"app":"wiki"},"template":4546892448097385405,"runs":"always"}],"tenant":"late","application":"wiki","pods":{"namespace":"late-wiki-ae2e8e32"},"hold_ttl":900000},"observed_replicas":0,"observed":{"ready":0,"pending":0,"requests":{"cpu":0,"memory":0,"pods":0},"is_stale":true},"decision":"01a2d0cb-7036-7000-bb3f-e992b0082f16","create_time":1798799323190}	206158430212	{"release_when_finished":false,"jobs":{},"pods":[["wiki",4546892448097385405,{"namespace":"late-wiki-ae2e8e32","labels":{"app":"wiki","pod-template-hash":"Deployment/late-wiki-ae2e8e32/wiki"},"resources":{"containers":[{"requests":{"cpu":"100m"}}]},"revision":4546892448097385405,"max_unavailable":{"percent":25},"breaches":{"restricted":"does not set runAsNonRoot"}}]],"brought":{"objects":{},"counts":{"":{"count/secrets":1},"late-wiki-ae2e8e32":{"count/deployments.apps":1,"count/replicasets.apps":1}}}}	f
\.


--
-- Data for Name: assignments; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.assignments (cluster_id, prober, epoch) FROM stdin;
01a2d0cb-60dd-7000-a5c7-4fb6250c44e6	5f0532a589c16b9b	2
\.


--
-- Data for Name: audit_events; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.audit_events (id, caller, method, cluster, tenant, body) FROM stdin;
01a2d0cb-5ff0-70ec-8881-70a1b9d5169e	anonymous	RegisterCluster	a	\N	\\x0a2430316132643063622d356666302d373065632d383838312d373061316239643531363965120b08d7ffddd9061080ecb80b1a13616e6f6e796d6f7573403132372e302e302e31320f5265676973746572436c75737465723a01614a1b0a0e636c75737465722e6c6162656c731209746965723d676f6c644a110a0c636c75737465722e6e616d651201614a280a16636c75737465722e6e6f64655f74656d706c61746573120e286e6f74207265636f72646564294a1c0a0a6b756265636f6e666967120e286e6f74207265636f72646564294a320a0a726571756573745f69641224636c692d623239356431616336356232383165353233356531303962356339336364376152024f4b
01a2d0cb-67f2-7218-a03a-a072798e4c03	anonymous	CreatePool	\N	\N	\\x0a2430316132643063622d363766322d373231382d613033612d613037323739386534633033120b08d9ffddd9061080cda4231a13616e6f6e796d6f7573403132372e302e302e31320a437265617465506f6f6c4a120a0d706f6f6c2e636c7573746572731201614a110a09706f6f6c2e6e616d65120470726f644a250a0d706f6f6c2e7374726174656779121453545241544547595f524f554e445f524f42494e4a320a0a726571756573745f69641224636c692d666230336133313162343534643334363638386564353935376364623165376552024f4b
01a2d0cb-68fb-700e-a93a-593b4682c2cb	anonymous	UpdateTenant	\N	acme	\\x0a2430316132643063622d363866622d373030652d613933612d353933623436383263326362120c08d9ffddd90610c0f5d2a1011a13616e6f6e796d6f7573403132372e302e302e31320c55706461746554656e616e74420461636d654a320a0a726571756573745f69641224636c692d65363836386531343132376166386533346433333937613236646635646465394a1d0a0b74656e616e742e65746167120e286e6f74207265636f72646564294a190a1374656e616e742e6d61785f7072696f72697479120231304a130a0b74656e616e742e6e616d65120461636d654a270a0c74656e616e742e71756f746112176170706c69636174696f6e733d31302c206370753d31364a110a0c74656e616e742e73686172651201324a2f0a117570646174655f6d61736b2e7061746873121a71756f74612c2073686172652c206d61785f7072696f7269747952024f4b
01a2d0cb-6933-7073-a60d-aa4e064056e4	anonymous	ApplyPlacement	\N	acme	\\x0a2430316132643063622d363933332d373037332d613630642d616134653036343035366534120c08d9ffddd90610c0f1acbc011a13616e6f6e796d6f7573403132372e302e302e31320e4170706c79506c6163656d656e74420461636d654a0b0a046e616d6512036170694a0c0a056f776e657212036769744a320a0a726571756573745f69641224636c692d35366364666137373735366466313431373563343634633764353536363666644a210a0f737065632e636f6d706f6e656e7473120e286e6f74207265636f72646564294a180a10737065632e707265656d707469626c651204747275654a120a0d737065632e7072696f726974791201354a0e0a0674656e616e74120461636d6552024f4b
01a2d0cb-6979-70d0-ac9d-1b6fff18ee28	anonymous	ApplyPlacement	\N	acme	\\x0a2430316132643063622d363937392d373064302d616339642d316236666666313865653238120c08d9ffddd90610c0acdddd011a13616e6f6e796d6f7573403132372e302e302e31320e4170706c79506c6163656d656e74420461636d654a0c0a046e616d651204687567654a320a0a726571756573745f69641224636c692d36333134633862383133363434386132306533333935376163353933656164624a210a0f737065632e636f6d706f6e656e7473120e286e6f74207265636f72646564294a0e0a0674656e616e74120461636d6552024f4b
01a2d0cb-7570-73ae-9be4-4a4eae3cc8d9	anonymous	SuspendTenant	\N	late	\\x0a2430316132643063622d373537302d373361652d396265342d346134656165336363386439120c08dcffddd9061080c8e2fb011a13616e6f6e796d6f7573403132372e302e302e31320d53757370656e6454656e616e7442046c6174654a0c0a046e616d6512046c6174654a320a0a726571756573745f69641224636c692d653838653665303831383737643534656131663861303934356137323831376452024f4b
01a2d0cb-7a3c-7288-9386-5d49e95985cd	anonymous	PatchMachineSettings	a	\N	\\x0a2430316132643063622d376133632d373238382d393338362d356434396539353938356364120c08ddffddd9061080cabee8021a13616e6f6e796d6f7573403132372e302e302e31321450617463684d616368696e6553657474696e67733a01614a0c0a07636c75737465721201614a200a057061746368121764656661756c74733d286e6f74207265636f72646564294a320a0a726571756573745f69641224636c692d336434653335643663326431643439613232623431303262353032383266633252024f4b
01a2d0cb-7acc-71c3-aa93-42d8fb0e267a	anonymous	CreateToken	\N	\N	\\x0a2430316132643063622d376163632d373163332d616139332d343264386662306532363761120c08ddffddd9061080d293ad031a13616e6f6e796d6f7573403132372e302e302e31320b437265617465546f6b656e4a320a0a726571756573745f69641224636c692d32343630353630656266306466333738663533646336613265613962386134354a100a0a746f6b656e2e6e616d65120263694a1c0a0a746f6b656e2e726f6c65120e524f4c455f414c4c4f4341544f524a150a0d746f6b656e2e74656e616e7473120461636d6552024f4b
01a2d0cb-9178-72b0-9ef8-9ad0d14232d1	anonymous	BootstrapCluster	a	\N	\\x0a2430316132643063622d393137382d373262302d396566382d396164306431343233326431120c08e3ffddd9061080e0d8cf021a13616e6f6e796d6f7573403132372e302e302e313210426f6f747374726170436c75737465723a01614a090a046e616d651201614a320a0a726571756573745f69641224636c692d306139353132663165646336376232336132326362306361666638373436613952024f4b
01a2d0cb-98be-70be-81e2-33cb91711f37	anonymous	UpdateCluster	a	\N	\\x0a2430316132643063622d393862652d373062652d383165322d333363623931373131663337120c08e5ffddd9061080f3f18d021a13616e6f6e796d6f7573403132372e302e302e31320d557064617465436c75737465723a01614a190a14636c75737465722e6170706c69636174696f6e731201354a2e0a11636c75737465722e626f6f7473747261701219424f4f5453545241505f53544154455f5355434345454445444a260a19636c75737465722e6372656174655f74696d652e6e616e6f7312093236313030303030304a290a1b636c75737465722e6372656174655f74696d652e7365636f6e6473120a313739383739393331394a2d0a1b636c75737465722e6865616c74682e636572746966696361746573120e286e6f74207265636f72646564294a2e0a1c636c75737465722e6865616c74682e636865636b732e6164646f6e73120e286e6f74207265636f72646564294a390a27636c75737465722e6865616c74682e636865636b732e6170695f7365727665722e726561736f6e120e286e6f74207265636f72646564294a3f0a27636c75737465722e6865616c74682e636865636b732e6170695f7365727665722e7374617475731214434845434b5f5354415455535f4845414c5448594a3b0a29636c75737465722e6865616c74682e636865636b732e6365727469666963617465732e726561736f6e120e286e6f74207265636f72646564294a410a29636c75737465722e6865616c74682e636865636b732e6365727469666963617465732e7374617475731214434845434b5f5354415455535f4845414c5448594a3f0a2d636c75737465722e6865616c74682e636865636b732e6d656d6265725f646973636f766572792e726561736f6e120e286e6f74207265636f72646564294a490a2d636c75737465722e6865616c74682e636865636b732e6d656d6265725f646973636f766572792e7374617475731218434845434b5f5354415455535f554e535550504f525445444a280a1c636c75737465722e6865616c74682e6c6174656e63792e6e616e6f73120833343837303233324a280a16636c75737465722e6865616c74682e6d657373616765120e286e6f74207265636f72646564294a2b0a1f636c75737465722e6865616c74682e70726f62655f74696d652e6e616e6f73120835303030303030304a2f0a21636c75737465722e6865616c74682e70726f62655f74696d652e7365636f6e6473120a313739383739393333334a1f0a1a636c75737465722e6865616c74682e72656164795f6e6f6465731201324a2e0a15636c75737465722e6865616c74682e73746174757312154845414c54485f5354415455535f4845414c5448594a1f0a1a636c75737465722e6865616c74682e746f74616c5f6e6f6465731201324a210a16636c75737465722e6865616c74682e76657273696f6e120776312e33342e334a1a0a12636c75737465722e69735f64656661756c741204747275654a1b0a0e636c75737465722e6c6162656c731209746965723d676f6c644a110a0c636c75737465722e6e616d651201614a280a16636c75737465722e6e6f64655f74656d706c61746573120e286e6f74207265636f72646564294a1f0a0d636c75737465722e706f6f6c73120e286e6f74207265636f72646564294a320a20636c75737465722e7072657061726174696f6e2e6f7065726174696f6e5f6964120e286e6f74207265636f72646564294a260a1b636c75737465722e7072657061726174696f6e2e70726f66696c65120764656661756c744a2a0a18636c75737465722e72656769737472792e61646472657373120e286e6f74207265636f72646564294a270a15636c75737465722e72656769737472792e6e6f7465120e286e6f74207265636f72646564294a2e0a1c636c75737465722e72656769737472792e70756c6c5f736563726574120e286e6f74207265636f72646564294a200a0e636c75737465722e736572766572120e286e6f74207265636f72646564294a270a0d636c75737465722e73746174651216434c55535445525f53544154455f494e4143544956454a260a19636c75737465722e7570646174655f74696d652e6e616e6f7312093236313030303030304a290a1b636c75737465722e7570646174655f74696d652e7365636f6e6473120a313739383739393331394a250a17636c75737465722e7574696c69736174696f6e2e637075120a302e33363636363636374a290a1a636c75737465722e7574696c69736174696f6e2e6d656d6f7279120b302e3034353435343534374a270a18636c75737465722e7574696c69736174696f6e2e706f6473120b302e3031383138313831384a130a0e636c75737465722e7765696768741201314a320a0a726571756573745f69641224636c692d65633764383333666630323766323635313766623162356333633930386331644a1a0a117570646174655f6d61736b2e70617468731205737461746552024f4b
01a2d0cb-ae1a-723b-b694-886832455f8f	anonymous	ExportKubeconfig	a	\N	\\x0a2430316132643063622d616531612d373233622d623639342d383836383332343535663866120b08ebffddd9061080999b101a13616e6f6e796d6f7573403132372e302e302e3132104578706f72744b756265636f6e6669673a01614a090a046e616d6512016152024f4b
\.


--
-- Data for Name: budgets; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.budgets (cluster, namespace, environment, record) FROM stdin;
a	late-wiki-ae2e8e32	late/wiki	{"key":{"namespace":"late-wiki-ae2e8e32","cluster":"a"},"allocation":"01a2d0cb-7036-7001-9205-f5b8f09a30df","owner":"01a2d0cb-7036-7001-9205-f5b8f09a30df","tenant":"late","environment":"wiki","is_open":false,"limit":{"amounts":{"cpu":100},"pods":1},"surge":{"amounts":{"cpu":100},"pods":1},"overlap":null,"parts":{"wiki":{"cpu":100}},"charged":{"cpu":100},"is_outdated":false,"revision":3,"enforced":{"revision":3,"quota":{},"policy":4336474265058265664}}
a	acme-wiki-c2e1b069	acme/wiki	{"key":{"namespace":"acme-wiki-c2e1b069","cluster":"a"},"allocation":"01a2d0cb-69b8-7001-b36b-35b14fbfb7a8","owner":"01a2d0cb-69b8-7001-b36b-35b14fbfb7a8","tenant":"acme","environment":"wiki","is_open":false,"limit":{"amounts":{"cpu":100},"pods":1},"surge":{"amounts":{"cpu":100},"pods":1},"overlap":null,"parts":{"wiki":{"cpu":100}},"charged":{"cpu":100},"is_outdated":false,"revision":5,"enforced":{"revision":5,"quota":{"applications":10,"cpu":16000},"policy":4336474265058265664}}
\.


--
-- Data for Name: charge_journal; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.charge_journal (version, changes, record) FROM stdin;
\.


--
-- Data for Name: clusters; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.clusters (id, name, is_probed, credentials_revision, record, namespace_prefix) FROM stdin;
01a2d0cb-60dd-7000-a5c7-4fb6250c44e6	a	f	1	{"id":"01a2d0cb-60dd-7000-a5c7-4fb6250c44e6","name":"a","fingerprint":"b7f6c2a6-a3d6-448f-9594-733847dc090a","server":"https://127.0.0.1:28113","settings":{"description":"","region":null,"provider":null,"weight":1,"labels":{"tier":"gold"},"is_default":false,"state":"inactive","storage_capacity":null,"pod_overhead":null,"node_templates":[{"name":"big","allocatable":{"cpu":1000,"memory":1073741824,"pods":110},"labels":{"pool":"big"},"taints":[],"selector":[],"max_nodes":1}],"object_storage":null,"status_annotation":null,"checks":{"addons":[],"members":{},"member_overrides":{}}},"bootstrap":"succeeded","preparation":{"profile":"default","operation":"01a2d0cb-9187-7000-aba1-15fe312cf375","message":""},"installation":{"registry_address":"registry.berth-build.svc.cluster.local:5000","pull_secret":"berth-build/registry-credentials","nodes_can_pull":false,"pull_note":"Nodes cannot pull from the registry until a profile turns on the registry mirror.","workloads":[{"kind":"Deployment","namespace":"berth-build","name":"registry"}]},"certificate_import":null,"checks_revision":1,"closed_gates":{},"failure_time":null,"revision":3,"credentials_revision":1,"create_time":1798799319261,"update_time":1798799333574}	\N
\.


--
-- Data for Name: decisions; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.decisions (id, cluster, pool, tenant, application, outcome, body) FROM stdin;
01a2d0cb-6814-7000-a481-7fa9b1c9a284	a	\N	\N	\N	placed	\\x0a2430316132643063622d363831342d373030302d613438312d37666139623163396132383410011a120a016111000000000030684018012802320030013a0161422430316132643063622d363831342d373030312d393263302d3537643630656535306433354a13616e6f6e796d6f7573403132372e302e302e316a270a036170701001180122080a03637075120131220d0a066d656d6f72791203314769320332476982010b08d9ffddd9061080e6bf33880101
01a2d0cb-683d-7000-b804-2391aba99d52	a	\N	acme	shop	placed	\\x0a2430316132643063622d363833642d373030302d623830342d32333931616261393964353210011a230a0161110000000000a86740180120012802320f0d398ee33d15103ef83c1d0c98463b30013a0161422430316132643063622d363833642d373030312d613664332d3938396233613936353536624a13616e6f6e796d6f7573403132372e302e302e31520461636d655a0473686f706a290a036170701001180122080a03637075120131220f0a066d656d6f727912053132384d69320332476982010b08d9ffddd90610c09e8647880101
01a2d0cb-6876-7000-9856-90045c1418d0	a	\N	\N	old	placed	\\x0a2430316132643063622d363837362d373030302d393835362d39303034356331343138643010011a230a0161110000000000706840180120022802320f0defee6e3e15ca261b3d1d09f2143c30013a0161422430316132643063622d363837362d373030312d383738372d6136313235386537386339314a13616e6f6e796d6f7573403132372e302e302e315a036f6c646a2c0a0361707010011801220b0a0363707512043130306d220f0a066d656d6f727912053132384d69320332476982010b08d9ffddd90610809f9d62880101
01a2d0cb-6939-7001-8467-1d9ac7516c27	a	\N	acme	api	placed	\\x0a2430316132643063622d363933392d373030312d383436372d31643961633735313663323710011a230a016111cccccccccc146740180120022802320f0defee6e3e15ca261b3d1d09f2143c30013a0161422430316132643063622d363933392d373030322d613063652d3561373066346161356264634a13616e6f6e796d6f7573403132372e302e302e31520461636d655a036170696a290a036170701001180122080a03637075120131220f0a066d656d6f727912053132384d69320332476982010c08d9ffddd90610c08c9bbf01880101b00105
01a2d0cb-69b8-7000-878f-bc01525576a3	a	\N	acme	wiki	placed	\\x0a2430316132643063622d363962382d373030302d383738662d62633031353235353736613310011a230a0161110000000000b86840180120032802320f0d065bb03e15abaa2a3d1d0c98463c30013a0161422430316132643063622d363962382d373030312d623336622d3335623134666266623761384a13616e6f6e796d6f7573403132372e302e302e31520461636d655a0477696b696a1c0a0477696b6910011801220b0a0363707512043130306d320130480182010c08d9ffddd9061080c8e2fb01880101
01a2d0cb-7036-7000-bb3f-e992b0082f16	a	\N	late	wiki	placed	\\x0a2430316132643063622d373033362d373030302d626233662d65393932623030383266313610011a230a0161110000000000a06840180120042802320f0d610bb63e15abaa2a3d1d103e783c30013a0161422430316132643063622d373033362d373030312d393230352d6635623866303961333064664a13616e6f6e796d6f7573403132372e302e302e3152046c6174655a0477696b696a1c0a0477696b6910011801220b0a0363707512043130306d320130480182010b08dbffddd9061080d7cc5a880101
01a2d0cb-914f-7000-9cc2-8adc7ecdc2af	a	\N	\N	new	placed	\\x0a2430316132643063622d393134662d373030302d396363322d38616463376563646332616610011a230a0161110000000000406840180120042802320f0d610bb63e15abaa2a3d1d103e783c30013a0161422430316132643063622d393134662d373030312d383232392d6233666261313962303963344a13616e6f6e796d6f7573403132372e302e302e315a036e65776a2c0a0361707010011801220b0a0363707512043130306d220f0a066d656d6f727912053132384d69320332476982010c08e3ffddd90610c0a792bc02880101
01a2d0cb-9621-7000-a064-ecdce26025ab	a	\N	acme	wiki	placed	\\x0a2430316132643063622d393632312d373030302d613036342d65636463653236303235616210011a1a0a0161180120052802320f0dbcbbbb3e158c2e3a3d1d09f2943c30013a0161422430316132643063622d363962382d373030312d623336622d3335623134666266623761384a13616e6f6e796d6f7573403132372e302e302e31520461636d655a0477696b696a1c0a0477696b6910011801220b0a0363707512043130306d320130480182010c08e4ffddd90610c0c4dcab03880103
\.


--
-- Data for Name: environments; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.environments (tenant, name, id, cluster, is_pending, record) FROM stdin;
late	wiki	01a2d0cb-7036-7001-9205-f5b8f09a30df	a	f	{"key":{"tenant":"late","name":"wiki"},"id":"01a2d0cb-7036-7001-9205-f5b8f09a30df","cluster":"a","namespace":"late-wiki-ae2e8e32","owner":"01a2d0cb-7036-7001-9205-f5b8f09a30df","allocation":"01a2d0cb-7036-7001-9205-f5b8f09a30df","preference":{"pool":"","region":"","selector":""},"state":"running","message":"","operation":"01a2d0cb-7036-7002-ac42-e4526f243834","revisions":[{"number":1,"operation":"01a2d0cb-7036-7002-ac42-e4526f243834","restores":null,"outcome":{"Ok":null},"create_time":1798799323244}],"kinds":[["apps/v1","Deployment"],["v1","Secret"]],"timeout":{"secs":300,"nanos":0},"create_time":1798799323190}
acme	wiki	01a2d0cb-69b8-7001-b36b-35b14fbfb7a8	a	f	{"key":{"tenant":"acme","name":"wiki"},"id":"01a2d0cb-69b8-7001-b36b-35b14fbfb7a8","cluster":"a","namespace":"acme-wiki-c2e1b069","owner":"01a2d0cb-69b8-7001-b36b-35b14fbfb7a8","allocation":"01a2d0cb-69b8-7001-b36b-35b14fbfb7a8","preference":{"pool":"","region":"","selector":""},"state":"running","message":"","operation":"01a2d0cb-94cb-7000-95bd-3f1560c6d692","revisions":[{"number":1,"operation":"01a2d0cb-69b8-7002-b943-245ee597a089","restores":null,"outcome":{"Ok":null},"create_time":1798799321588},{"number":2,"operation":"01a2d0cb-94cb-7000-95bd-3f1560c6d692","restores":1,"outcome":{"Ok":null},"create_time":1798799332601}],"kinds":[["apps/v1","Deployment"],["v1","Secret"]],"timeout":{"secs":300,"nanos":0},"create_time":1798799321528}
\.


--
-- Data for Name: grants; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.grants (allocation, cluster, namespace, is_abandoned, retry_time, kinds) FROM stdin;
\.


--
-- Data for Name: health_records; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.health_records (cluster_id, record_time, status, message, ready_nodes, total_nodes, version, probe_time, latency_micros, checks) FROM stdin;
01a2d0cb-60dd-7000-a5c7-4fb6250c44e6	1798799320190	healthy	2 of 2 nodes are ready	2	2	v1.34.3	1798799319698	105066	{"api_server":{"status":"healthy","reason":"/readyz passes"},"members":{"finding":{"status":"unsupported","reason":"the cluster shows no members"},"list":[]},"addons":[],"certificates":{"finding":{"status":"healthy","reason":"all that the API shows were read"},"list":[{"expire_time":1830331713000,"name":"apiserver","authority":"127.0.0.1-ca@1798799314","is_authority":false},{"expire_time":1830331713000,"name":"kube-root-ca/127.0.0.1-ca@1798799314","authority":"127.0.0.1-ca@1798799314","is_authority":true},{"expire_time":1830331713000,"name":"kube-root-ca/127.0.0.1@1798799314","authority":"127.0.0.1-ca@1798799314","is_authority":false},{"expire_time":1830331713000,"name":"kubeconfig-ca/127.0.0.1-ca@1798799314","authority":"127.0.0.1-ca@1798799314","is_authority":true},{"expire_time":1830331713000,"name":"kubeconfig-ca/127.0.0.1@1798799314","authority":"127.0.0.1-ca@1798799314","is_authority":false},{"expire_time":2114159313000,"name":"client-ca","authority":"admin","is_authority":true}]},"token":"opaque"}
01a2d0cb-60dd-7000-a5c7-4fb6250c44e6	1798799323196	healthy	2 of 2 nodes are ready	2	2	v1.34.3	1798799322200	58660	{"api_server":{"status":"healthy","reason":"/readyz passes"},"members":{"finding":{"status":"unsupported","reason":"the cluster shows no members"},"list":[]},"addons":[{"addon":{"name":"registry","category":"bootstrap","required":false,"target":{"workload":{"kind":"deployment","namespace":"berth-build","name":"registry"}}},"finding":{"status":"healthy","reason":"the deployment berth-build/registry is available"}}],"certificates":{"finding":{"status":"healthy","reason":"all that the API shows were read"},"list":[{"expire_time":1830331713000,"name":"apiserver","authority":"127.0.0.1-ca@1798799314","is_authority":false},{"expire_time":1830331713000,"name":"kube-root-ca/127.0.0.1-ca@1798799314","authority":"127.0.0.1-ca@1798799314","is_authority":true},{"expire_time":1830331713000,"name":"kube-root-ca/127.0.0.1@1798799314","authority":"127.0.0.1-ca@1798799314","is_authority":false},{"expire_time":1830331713000,"name":"kubeconfig-ca/127.0.0.1-ca@1798799314","authority":"127.0.0.1-ca@1798799314","is_authority":true},{"expire_time":1830331713000,"name":"kubeconfig-ca/127.0.0.1@1798799314","authority":"127.0.0.1-ca@1798799314","is_authority":false},{"expire_time":2114159313000,"name":"client-ca","authority":"admin","is_authority":true}]},"token":"opaque"}
01a2d0cb-60dd-7000-a5c7-4fb6250c44e6	1798799331429	healthy	2 of 2 nodes are ready	2	2	v1.34.3	1798799331043	130469	{"api_server":{"status":"healthy","reason":"/readyz passes"},"members":{"finding":{"status":"unsupported","reason":"the cluster shows no members"},"list":[]},"addons":[{"addon":{"name":"registry","category":"bootstrap","required":false,"target":{"workload":{"kind":"deployment","namespace":"berth-build","name":"registry"}}},"finding":{"status":"healthy","reason":"the deployment berth-build/registry is available"}}],"certificates":{"finding":{"status":"healthy","reason":"all that the API shows were read"},"list":[{"expire_time":1830331713000,"name":"apiserver","authority":"127.0.0.1-ca@1798799314","is_authority":false},{"expire_time":1830331713000,"name":"kube-root-ca/127.0.0.1-ca@1798799314","authority":"127.0.0.1-ca@1798799314","is_authority":true},{"expire_time":1830331713000,"name":"kube-root-ca/127.0.0.1@1798799314","authority":"127.0.0.1-ca@1798799314","is_authority":false},{"expire_time":1830331713000,"name":"kubeconfig-ca/127.0.0.1-ca@1798799314","authority":"127.0.0.1-ca@1798799314","is_authority":true},{"expire_time":1830331713000,"name":"kubeconfig-ca/127.0.0.1@1798799314","authority":"127.0.0.1-ca@1798799314","is_authority":false},{"expire_time":2114159313000,"name":"client-ca","authority":"admin","is_authority":true}]},"token":"opaque"}
\.


--
-- Data for Name: leases; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.leases (name, holder, address, epoch, expire_time) FROM stdin;
prober/a3b264b0b69a8ea5	a3b264b0b69a8ea5		6	1798799343803
ledger	514d718cddb60e81	127.0.0.1:28535	3	1798799344036
\.


--
-- Data for Name: machine_records; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.machine_records (cluster_id, kind, revision, record) FROM stdin;
01a2d0cb-60dd-7000-a5c7-4fb6250c44e6	settings	1	{"clusterApi":null,"defaults":{"operatingSystem":"ubuntu","cloud":{"provider":"hetzner"}}}
\.


--
-- Data for Name: operations; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.operations (id, "position", lane, kind, cluster, tenant, subject, parent, state, is_cancel_requested, claims, lease_end, end_time, commission, progress) FROM stdin;
01a2d0cb-60dd-7001-8e30-e86bfb34366f	68719476736	cluster/a	bootstrap	a	\N	default	\N	SUCCEEDED	f	1	1798799325910	1798799320912	{"id":"01a2d0cb-60dd-7001-8e30-e86bfb34366f","task":{"kind":"bootstrap","cluster":"a","tenant":null,"subject":"default","lane":"cluster/a","input":"null"},"cluster_id":"01a2d0cb-60dd-7000-a5c7-4fb6250c44e6","origin":{"caller":"anonymous@127.0.0.1","trace_context":"","parent":null,"retry_of":null},"create_time":1798799319261}	{"steps":[{"name":"check","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799319662,"end_time":1798799319853},{"name":"build","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799319858,"end_time":1798799320007},{"name":"registry","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799320009,"end_time":1798799320485},{"name":"credentials","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799320488,"end_time":1798799320557},{"name":"prune","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799320560,"end_time":1798799320875},{"name":"report","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799320879,"end_time":1798799320908}],"warnings":[],"error":null,"start_time":1798799319322}
01a2d0cb-7577-7000-8b63-e988a783ad25	68719476752	tenant/late/	suspend-tenant	\N	late		\N	SUCCEEDED	f	1	1798799330619	1798799325626	{"id":"01a2d0cb-7577-7000-8b63-e988a783ad25","task":{"kind":"suspend-tenant","cluster":null,"tenant":"late","subject":"","lane":"tenant/late/","input":"null"},"cluster_id":null,"origin":{"caller":"anonymous@127.0.0.1","trace_context":"","parent":null,"retry_of":null},"create_time":1798799324535}	{"steps":[{"name":"start on each cluster","state":"succeeded","message":"","attempts":1,"result":"[[\\"a\\",\\"01a2d0cb-75b1-7000-8391-22ab8793ca82\\"]]","start_time":1798799324575,"end_time":1798799324605},{"name":"cluster a","state":"succeeded","message":"","attempts":1,"result":"1","start_time":1798799324607,"end_time":1798799325618}],"warnings":[],"error":null,"start_time":1798799324574}
01a2d0cb-7036-7002-ac42-e4526f243834	68719476747	tenant/late/a	deploy-environment	a	late	wiki	\N	SUCCEEDED	f	1	1798799329461	1798799324462	{"id":"01a2d0cb-7036-7002-ac42-e4526f243834","task":{"kind":"deploy-environment","cluster":"a","tenant":"late","subject":"wiki","lane":"tenant/late/a","input":"{\\"key\\":{\\"tenant\\":\\"late\\",\\"name\\":\\"wiki\\"},\\"timeout\\":null,\\"pod_security\\":\\"baseline\\",\\"priority_classes\\":null,\\"preference\\":{\\"pool\\":\\"\\",\\"region\\":\\"\\",\\"selector\\":\\"\\"},\\"namespace\\":\\"late-wiki-ae2e8e32\\",\\"destination\\":null,\\"leaves_data\\":false,\\"may_double\\":false,\\"restores\\":null,\\"allocation\\":\\"01a2d0cb-7036-7001-9205-f5b8f09a30df\\",\\"warnings\\":[]}"},"cluster_id":"01a2d0cb-60dd-7000-a5c7-4fb6250c44e6","origin":{"caller":"anonymous@127.0.0.1","trace_context":"","parent":null,"retry_of":null},"create_time":1798799323190}	{"steps":[{"name":"allocate","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799323231,"end_time":1798799323234},{"name":"begin","state":"succeeded","message":"","attempts":1,"result":"{\\"key\\":{\\"tenant\\":\\"late\\",\\"name\\":\\"wiki\\"},\\"id\\":\\"01a2d0cb-7036-7001-9205-f5b8f09a30df\\",\\"cluster\\":\\"a\\",\\"namespace\\":\\"late-wiki-ae2e8e32\\",\\"owner\\":\\"01a2d0cb-7036-7001-9205-f5b8f09a30df\\",\\"allocation\\":\\"01a2d0cb-7036-7001-9205-f5b8f09a30df\\",\\"preference\\":{\\"pool\\":\\"\\",\\"region\\":\\"\\",\\"selector\\":\\"\\"},\\"state\\":\\"pending\\",\\"message\\":\\"\\",\\"operation\\":\\"01a2d0cb-7036-7002-ac42-e4526f243834\\",\\"revisions\\":[],\\"kinds\\":[],\\"timeout\\":{\\"secs\\":300,\\"nanos\\":0},\\"create_time\\":1798799323190}","start_time":1798799323240,"end_time":1798799323247},{"name":"namespace","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799323248,"end_time":1798799323386},{"name":"check","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799323389,"end_time":1798799323493},{"name":"room","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799323496,"end_time":1798799323553},{"name":"quota","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799323556,"end_time":1798799323660},{"name":"configuration","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799323662,"end_time":1798799323727},{"name":"stateful","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799323730,"end_time":1798799323780},{"name":"stateless","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799323783,"end_time":1798799324129},{"name":"routes","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799324134,"end_time":1798799324173},{"name":"verify","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799324175,"end_time":1798799324197},{"name":"prune","state":"succeeded","message":"","attempts":1,"result":"false","start_time":1798799324204,"end_time":1798799324452},{"name":"end","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799324454,"end_time":1798799324460}],"warnings":[],"error":null,"start_time":1798799323225}
01a2d0cb-69b8-7002-b943-245ee597a089	68719476743	tenant/acme/a	deploy-environment	a	acme	wiki	\N	SUCCEEDED	f	1	1798799328025	1798799323027	{"id":"01a2d0cb-69b8-7002-b943-245ee597a089","task":{"kind":"deploy-environment","cluster":"a","tenant":"acme","subject":"wiki","lane":"tenant/acme/a","input":"{\\"key\\":{\\"tenant\\":\\"acme\\",\\"name\\":\\"wiki\\"},\\"timeout\\":null,\\"pod_security\\":\\"baseline\\",\\"priority_classes\\":null,\\"preference\\":{\\"pool\\":\\"\\",\\"region\\":\\"\\",\\"selector\\":\\"\\"},\\"namespace\\":\\"acme-wiki-c2e1b069\\",\\"destination\\":null,\\"leaves_data\\":false,\\"may_double\\":false,\\"restores\\":null,\\"allocation\\":\\"01a2d0cb-69b8-7001-b36b-35b14fbfb7a8\\",\\"warnings\\":[]}"},"cluster_id":"01a2d0cb-60dd-7000-a5c7-4fb6250c44e6","origin":{"caller":"anonymous@127.0.0.1","trace_context":"","parent":null,"retry_of":null},"create_time":1798799321528}	{"steps":[{"name":"allocate","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799321575,"end_time":1798799321580},{"name":"begin","state":"succeeded","message":"","attempts":1,"result":"{\\"key\\":{\\"tenant\\":\\"acme\\",\\"name\\":\\"wiki\\"},\\"id\\":\\"01a2d0cb-69b8-7001-b36b-35b14fbfb7a8\\",\\"cluster\\":\\"a\\",\\"namespace\\":\\"acme-wiki-c2e1b069\\",\\"owner\\":\\"01a2d0cb-69b8-7001-b36b-35b14fbfb7a8\\",\\"allocation\\":\\"01a2d0cb-69b8-7001-b36b-35b14fbfb7a8\\",\\"preference\\":{\\"pool\\":\\"\\",\\"region\\":\\"\\",\\"selector\\":\\"\\"},\\"state\\":\\"pending\\",\\"message\\":\\"\\",\\"operation\\":\\"01a2d0cb-69b8-7002-b943-245ee597a089\\",\\"revisions\\":[],\\"kinds\\":[],\\"timeout\\":{\\"secs\\":300,\\"nanos\\":0},\\"create_time\\":1798799321528}","start_time":1798799321584,"end_time":1798799321595},{"name":"namespace","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799321597,"end_time":1798799321795},{"name":"check","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799321897,"end_time":1798799321978},{"name":"room","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799321980,"end_time":1798799322041},{"name":"quota","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799322045,"end_time":1798799322162},{"name":"configuration","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799322166,"end_time":1798799322228},{"name":"stateful","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799322236,"end_time":1798799322324},{"name":"stateless","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799322326,"end_time":1798799322679},{"name":"routes","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799322684,"end_time":1798799322733},{"name":"verify","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799322736,"end_time":1798799322784},{"name":"prune","state":"succeeded","message":"","attempts":1,"result":"false","start_time":1798799322789,"end_time":1798799323015},{"name":"end","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799323017,"end_time":1798799323024}],"warnings":[],"error":null,"start_time":1798799321562}
01a2d0cb-75b1-7000-8391-22ab8793ca82	68719476754	tenant/late/a	suspend-namespaces	a	late		01a2d0cb-7577-7000-8b63-e988a783ad25	SUCCEEDED	f	1	1798799330233	1798799325235	{"id":"01a2d0cb-75b1-7000-8391-22ab8793ca82","task":{"kind":"suspend-namespaces","cluster":"a","tenant":"late","subject":"","lane":"tenant/late/a","input":"null"},"cluster_id":"01a2d0cb-60dd-7000-a5c7-4fb6250c44e6","origin":{"caller":"anonymous@127.0.0.1","trace_context":"","parent":"01a2d0cb-7577-7000-8b63-e988a783ad25","retry_of":null},"create_time":1798799324593}	{"steps":[{"name":"read the tenant","state":"succeeded","message":"","attempts":1,"result":"[\\"late\\",1,\\"late\\"]","start_time":1798799324607,"end_time":1798799324612},{"name":"find namespaces","state":"succeeded","message":"","attempts":1,"result":"[{\\"name\\":\\"late-wiki-ae2e8e32\\",\\"uid\\":\\"cfb6f176-9a70-482e-a782-6f2766ab00c9\\"}]","start_time":1798799324614,"end_time":1798799324677},{"name":"set a quota of zero","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799324679,"end_time":1798799324740},{"name":"withdraw credentials","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799324746,"end_time":1798799324802},{"name":"stop workloads","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799324803,"end_time":1798799324868},{"name":"delete pods","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799324871,"end_time":1798799324926},{"name":"disable the storage user","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799324928,"end_time":1798799324935},{"name":"check that no pod runs","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799324937,"end_time":1798799324963},{"name":"check other namespaces","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799324965,"end_time":1798799325214},{"name":"record the cluster's state","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799325216,"end_time":1798799325232}],"warnings":[],"error":null,"start_time":1798799324607}
01a2d0cb-94cb-7000-95bd-3f1560c6d692	137438953474	tenant/acme/a	deploy-environment	a	acme	wiki	\N	SUCCEEDED	f	1	1798799338462	1798799333464	{"id":"01a2d0cb-94cb-7000-95bd-3f1560c6d692","task":{"kind":"deploy-environment","cluster":"a","tenant":"acme","subject":"wiki","lane":"tenant/acme/a","input":"{\\"key\\":{\\"tenant\\":\\"acme\\",\\"name\\":\\"wiki\\"},\\"timeout\\":null,\\"pod_security\\":\\"baseline\\",\\"priority_classes\\":null,\\"preference\\":{\\"pool\\":\\"\\",\\"region\\":\\"\\",\\"selector\\":\\"\\"},\\"namespace\\":null,\\"destination\\":null,\\"leaves_data\\":false,\\"may_double\\":false,\\"restores\\":1,\\"allocation\\":null,\\"warnings\\":[]}"},"cluster_id":"01a2d0cb-60dd-7000-a5c7-4fb6250c44e6","origin":{"caller":"anonymous@127.0.0.1","trace_context":"","parent":null,"retry_of":null},"create_time":1798799332555}	{"steps":[{"name":"allocate","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799332585,"end_time":1798799332592},{"name":"begin","state":"succeeded","message":"","attempts":1,"result":"{\\"key\\":{\\"tenant\\":\\"acme\\",\\"name\\":\\"wiki\\"},\\"id\\":\\"01a2d0cb-69b8-7001-b36b-35b14fbfb7a8\\",\\"cluster\\":\\"a\\",\\"namespace\\":\\"acme-wiki-c2e1b069\\",\\"owner\\":\\"01a2d0cb-69b8-7001-b36b-35b14fbfb7a8\\",\\"allocation\\":\\"01a2d0cb-69b8-7001-b36b-35b14fbfb7a8\\",\\"preference\\":{\\"pool\\":\\"\\",\\"region\\":\\"\\",\\"selector\\":\\"\\"},\\"state\\":\\"running\\",\\"message\\":\\"\\",\\"operation\\":\\"01a2d0cb-69b8-7002-b943-245ee597a089\\",\\"revisions\\":[{\\"number\\":1,\\"operation\\":\\"01a2d0cb-69b8-7002-b943-245ee597a089\\",\\"restores\\":null,\\"outcome\\":{\\"Ok\\":null},\\"create_time\\":1798799321588}],\\"kinds\\":[[\\"apps/v1\\",\\"Deployment\\"],[\\"v1\\",\\"Secret\\"]],\\"timeout\\":{\\"secs\\":300,\\"nanos\\":0},\\"create_time\\":1798799321528}","start_time":1798799332597,"end_time":1798799332605},{"name":"namespace","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799332607,"end_time":1798799332685},{"name":"check","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799332688,"end_time":1798799332770},{"name":"room","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799332851,"end_time":1798799332914},{"name":"quota","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799332916,"end_time":1798799333012},{"name":"configuration","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799333015,"end_time":1798799333121},{"name":"stateful","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799333124,"end_time":1798799333168},{"name":"stateless","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799333170,"end_time":1798799333235},{"name":"routes","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799333237,"end_time":1798799333268},{"name":"verify","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799333271,"end_time":1798799333292},{"name":"prune","state":"succeeded","message":"","attempts":1,"result":"false","start_time":1798799333294,"end_time":1798799333452},{"name":"end","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799333455,"end_time":1798799333461}],"warnings":[],"error":null,"start_time":1798799332576}
01a2d0cb-9187-7000-aba1-15fe312cf375	137438953473	cluster/a	bootstrap	a	\N	default	\N	SUCCEEDED	f	1	1798799337370	1798799332372	{"id":"01a2d0cb-9187-7000-aba1-15fe312cf375","task":{"kind":"bootstrap","cluster":"a","tenant":null,"subject":"default","lane":"cluster/a","input":"null"},"cluster_id":"01a2d0cb-60dd-7000-a5c7-4fb6250c44e6","origin":{"caller":"anonymous@127.0.0.1","trace_context":"","parent":null,"retry_of":null},"create_time":1798799331719}	{"steps":[{"name":"check","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799331750,"end_time":1798799331816},{"name":"build","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799331819,"end_time":1798799331928},{"name":"registry","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799331930,"end_time":1798799332068},{"name":"credentials","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799332071,"end_time":1798799332130},{"name":"prune","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799332132,"end_time":1798799332340},{"name":"report","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798799332347,"end_time":1798799332368}],"warnings":[],"error":null,"start_time":1798799331745}
\.


--
-- Data for Name: placements; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.placements (tenant, name, version, delete_time, record) FROM stdin;
acme	api	68719476741	\N	{"key":{"tenant":"acme","name":"api"},"ticket":"01a2d0cb-6939-7000-9ddc-b1515bd4a47e","spec":{"workload":{"demand":[{"name":"app","kind":"app","replicas":1,"requests":{"cpu":1000,"memory":134217728,"pods":1},"storage":2147483648}],"tenant":"acme","application":"api","hold_ttl":900000},"extension":{"release_when_finished":false,"priority":5,"is_of_placement":true,"is_preemptible":true,"jobs":{}},"terms":{"min_clusters":1,"max_clusters":1}},"generation":1,"owner":"git","parts":[{"cluster":"a","allocation":"01a2d0cb-6939-7002-a0ce-5a70f4aa5bdc","state":"running"}],"decision":"01a2d0cb-6939-7001-8467-1d9ac7516c27","revisions":[1798799321401,1798799321402],"create_time":1798799321401,"update_time":1798799321401}
acme	huge	68719476742	\N	{"key":{"tenant":"acme","name":"huge"},"ticket":"01a2d0cb-697c-7000-a1a0-bf544c9049ad","spec":{"workload":{"demand":[{"name":"app","kind":"app","replicas":1,"requests":{"cpu":12000,"memory":134217728,"pods":1},"storage":2147483648}],"tenant":"acme","application":"huge","hold_ttl":900000},"extension":{"release_when_finished":false,"is_of_placement":true,"jobs":{}},"terms":{"min_clusters":1,"max_clusters":1}},"generation":1,"waiting":{"ticket":"01a2d0cb-697c-7000-a1a0-bf544c9049ad","since":1798799321468,"refusal":"nothing fits: a: short of cpu (12 needed, 5900m free)"},"revisions":[1798799321468],"create_time":1798799321468,"update_time":1798799321468}
\.


--
-- Data for Name: pools; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.pools (name, record) FROM stdin;
prod	{"name":"prod","settings":{"description":"","clusters":["a"],"strategy":"round_robin","priority":null,"is_default":false,"disabled":false,"admission_threshold":null,"min_ready_fraction":null},"revision":1,"create_time":1798799321082,"update_time":1798799321082}
\.


--
-- Data for Name: receipts; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.receipts (method, request_id, digest, reply, create_time, owner) FROM stdin;
RegisterCluster	cli-b295d1ac65b281e5235e109b5c93cd7a	-4678075476441113251	\\x0a01612801320c0a04746965721204676f6c64380140014a1e0801121a6e6f2070726f62657220686173207265706f72746564207965745a1768747470733a2f2f3132372e302e302e313a3238313133780282010d31613264306362363064642d328a010b08d7ffddd90610c096ba7c92010b08d7ffddd90610c096ba7ca2013a0a0362696712080a03637075120131120d0a066d656d6f72791203314769120b0a04706f647312033131301a0b0a04706f6f6c12036269673001aa01200a09626f6f7473747261701213697420686173206e6f742066696e6973686564b2012f0a0764656661756c74122430316132643063622d363064642d373030312d386533302d653836626662333433363666	1798799319261	
CreatePool	cli-fb03a311b454d346688ed5957cdb1e7e	-4772763069975337896	\\x0a410a0470726f641201611804520b0a0161380140014a0208025a0d31613264306362363766612d31620b08d9ffddd9061080f18c276a0b08d9ffddd9061080f18c27	1798799321082	
ReleaseAllocation	cli-52a1aaa862948080d1ef17c339c9b2d7	8969553578351916584	\\x0ae2010a2430316132643063622d363837362d373030312d383738372d61363132353865373863393112016122036f6c6430033a3c0a1462657274682e6465762f616c6c6f636174696f6e122430316132643063622d363837362d373030312d383738372d613631323538653738633931522c0a0361707010011801220b0a0363707512043130306d220f0a066d656d6f727912053132384d693203324769722430316132643063622d363837362d373030302d393835362d39303034356331343138643092010b08d9ffddd90610809f9d629a010c08d9ffddd90610c0c39c8101aa0100	1798799321271	
UpdateTenant	cli-e6868e14127af8e34d3397a26df5dde9	5046539982134892959	\\x0a6c0a0461636d6512120a0c6170706c69636174696f6e731202313012090a03637075120231361a110a0c6170706c69636174696f6e731201311a080a036370751201311a0f0a066d656d6f727912053132384d691a0e0a0773746f72616765120332476928014a0131580a6002	1798799321347	acme
ApplyPlacement	cli-56cdfa77756df14175c464c7d55666fd	2254465162534410351	\\x0a9b010a0461636d651203617069180222016142300a240a036170701001180122080a03637075120131220f0a066d656d6f727912053132384d69300538019001019801014a0367697450017a2430316132643063622d363933392d373030312d383436372d31643961633735313663323782010c08d9ffddd90610c08c9bbf018a010c08d9ffddd90610c08c9bbf019a010b316132643063623639336112d8010a2430316132643063622d363933392d373030312d383436372d31643961633735313663323710011a230a016111cccccccccc146740180120022802320f0defee6e3e15ca261b3d1d09f2143c30013a0161422430316132643063622d363933392d373030322d613063652d3561373066346161356264634a13616e6f6e796d6f7573403132372e302e302e31520461636d655a036170696a290a036170701001180122080a03637075120131220f0a066d656d6f727912053132384d69320332476982010c08d9ffddd90610c08c9bbf01880101b001052801	1798799321401	acme
ApplyPlacement	cli-6314c8b8136448a20e33957ac593eadb	528114933198198813	\\x0adf010a0461636d6512046875676518013264697420776169747320696e207468652071756575652c207768696368206974206a6f696e65642062656361757365206e6f7468696e6720666974733a20613a2073686f7274206f662063707520283132206e65656465642c20353930306d206672656529422d0a250a036170701001180122090a0363707512023132220f0a066d656d6f727912053132384d699001019801015001620c08d9ffddd9061080ba94df0182010c08d9ffddd9061080ba94df018a010c08d9ffddd9061080ba94df019a010b31613264306362363937632801	1798799321468	acme
DeployEnvironment	cli-750d71095856334c1630180f2187a1d6	5684655096052287818	\\x0a6e0a2430316132643063622d363962382d373030322d623934332d323435656535393761303839100122126465706c6f792d656e7669726f6e6d656e742a0161320461636d653a0477696b695a13616e6f6e796d6f7573403132372e302e302e31720c08d9ffddd9061080c8e2fb01	1798799321528	acme
DeployEnvironment	cli-f52efeed7cbab7de32286fb92cfd9369	-3349071947068150863	\\x0a6d0a2430316132643063622d373033362d373030322d616334322d653435323666323433383334100122126465706c6f792d656e7669726f6e6d656e742a016132046c6174653a0477696b695a13616e6f6e796d6f7573403132372e302e302e31720b08dbffddd9061080d7cc5a	1798799323190	late
SuspendTenant	cli-e88e6e081877d54ea1f8a0945a72817d	580655707967873659	\\x0a610a2430316132643063622d373537372d373030302d386236332d6539383861373833616432351001220e73757370656e642d74656e616e7432046c6174655a13616e6f6e796d6f7573403132372e302e302e31720c08dcffddd90610c0e78dff0112310a046c6174651a110a0c6170706c69636174696f6e73120131280230013a0161420c08dcffddd90610c0e78dff014a0130	1798799324535	late
StartOperation	01a2d0cb-7577-7000-8b63-e988a783ad25/ca978112ca1bbdcafac231b3	5226347084609460974	\\x0a2430316132643063622d373562312d373030302d383339312d3232616238373933636138321001221273757370656e642d6e616d657370616365732a016132046c6174655a13616e6f6e796d6f7573403132372e302e302e31622430316132643063622d373537372d373030302d386236332d653938386137383361643235720c08dcffddd90610c0ece19a02	1798799324593	
PatchMachineSettings	cli-3d4e35d6c2d1d49a22b4102b50282fc2	-1428953709799922059	\\x0a180a01611a130a067562756e747522090a076865747a6e6572	1798799325823	
BootstrapCluster	cli-0a9512f1edc67b23a22cb0caff8746a9	5202288455470871292	\\x0a2430316132643063622d393138372d373030302d616261312d31356665333132636633373510012209626f6f7473747261702a01613a0764656661756c745a13616e6f6e796d6f7573403132372e302e302e31720c08e3ffddd90610c0a3ecd602	1798799331719	
RestoreEnvironment	cli-3e467aa9472483faed4b286df408ea8c	6193402274213670712	\\x0a2430316132643063622d393463622d373030302d393562642d336631353630633664363932100122126465706c6f792d656e7669726f6e6d656e742a0161320461636d653a0477696b695a13616e6f6e796d6f7573403132372e302e302e31720c08e4ffddd90610c0c1d28802	1798799332555	acme
ResizeAllocation	01a2d0cb-94cb-7000-95bd-3f1560c6d692/4634f6f7b7d7558d465760d7	-6021048207453860366	\\x0af0010a2430316132643063622d363962382d373030312d623336622d333562313466626662376138120161220477696b692a0461636d6530023a3c0a1462657274682e6465762f616c6c6f636174696f6e122430316132643063622d363962382d373030312d623336622d3335623134666266623761384a1261636d652d77696b692d6332653162303639521c0a0477696b6910011801220b0a0363707512043130306d32013048015801722430316132643063622d363962382d373030302d383738662d62633031353235353736613392010c08d9ffddd9061080c8e2fb01aa010f08011a0b0a0363707512043130306d12c0010a2430316132643063622d393632312d373030302d613036342d65636463653236303235616210011a1a0a0161180120052802320f0dbcbbbb3e158c2e3a3d1d09f2943c30013a0161422430316132643063622d363962382d373030312d623336622d3335623134666266623761384a13616e6f6e796d6f7573403132372e302e302e31520461636d655a0477696b696a1c0a0477696b6910011801220b0a0363707512043130306d320130480182010c08e4ffddd90610c0c4dcab03880103	1798799332897	acme
UpdateCluster	cli-ec7d833ff027f26517fb1b5c3c908c1d	-1947575669759370753	\\x0a01612801320c0a04746965721204676f6c6440034a1d080112196e6f742070726f626564207768696c6520494e4143544956455a1768747470733a2f2f3132372e302e302e313a3238313133620470726f646805780382010d31613264306362363064642d338a010b08d7ffddd90610c096ba7c92010c08e5ffddd906108097da9102a2013a0a0362696712080a03637075120131120d0a066d656d6f72791203314769120b0a04706f647312033131301a0b0a04706f6f6c12036269673001b2012f0a0764656661756c74122430316132643063622d393138372d373030302d616261312d313566653331326366333735ba01a2010a2b72656769737472792e62657274682d6275696c642e7376632e636c75737465722e6c6f63616c3a35303030122062657274682d6275696c642f72656769737472792d63726564656e7469616c7322514e6f6465732063616e6e6f742070756c6c2066726f6d2074686520726567697374727920756e74696c20612070726f66696c65207475726e73206f6e20746865207265676973747279206d6972726f722e	1798799333574	
\.


--
-- Data for Name: restraints; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.restraints (cluster, subject, cause, is_complete) FROM stdin;
b7f6c2a6-a3d6-448f-9594-733847dc090a	{"namespace":["late-wiki-ae2e8e32","cfb6f176-9a70-482e-a782-6f2766ab00c9"]}	{"tenant":"late"}	f
\.


--
-- Data for Name: rotations; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.rotations (pool, record) FROM stdin;
\.


--
-- Data for Name: seaql_migrations; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.seaql_migrations (version, applied_at) FROM stdin;
m001_ledger	1798799314
m002_indexes	1798799314
m003_operations	1798799314
m004_checks	1798799314
m005_environments	1798799314
m006_tenants	1798799314
m007_machines	1798799314
m008_access	1798799314
m009_accounts	1798799314
m010_history	1798799314
m011_budgets	1798799314
m012_placements	1798799314
m013_usage	1798799314
\.


--
-- Data for Name: secrets; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.secrets (owner, purpose, key_id, sealed) FROM stdin;
01a2d0cb-60dd-7000-a5c7-4fb6250c44e6	kubeconfig	49d2b9d5	\\x78082a6b47825a3392db9b6affccd51df55223381bc8d24ae85118f51a7412ae9a60fe92a99f41557bdd1d3516f34babf68618b977576d35741b424b744f4aa55d77c07cbcc2747d83441f9238fc2a0f9b5874bd478392728de4e9baf83bcb47ef2b4db5af184c70572244777bda7ce3dae584e30f427eed2acb7854892d8c0691adc00f9067c73efa5391ccef87354f62551bab7d711542ba2fe766e85169cd704ce403684d6c99ad656ec2c53ac89fdc6c8aa75a62ebfe8a7be7d411a549da95dc18d01b4e053fb704520fe5f55fa647d8829ae4bd34dc04a856a8b52da2c7b6f1c16070d0cc865ab9ab0e47fc5df9e4914fbecdbb8c8c0d51ebd4bff92b07b3dae99fcfcce0108b2ea2ae2e5c34761cd448dfe55c41fb72ee325062300d27e484738789605e301ea04b5baadd8955c71ff07563bce9e5c0c5263c21eb8189175fa70af8a4b5579752cdb44a3d2550f474f6c07ddf6b6163cf3608a4a4284b19c2cb888520187a831fa4dd0b2cdbd3d955f3f09dc23af0f21f2597e3748d1d7d3ad055e85a02216ee8705c09055ada1fe080a772fb8c7edd7a18e6c2f833b13cf92d089cd05201be5c6ec2aac9b9797ee6a2c9d2e27b5dcbfc7cb233e6943c70a0e1e1cac499c6ac9ca9e54ef9ad1920613927fea2e7d61e46e34715748b6e9b78f2a7cc9c82f3a33461884f7d1659607dacd9012549cc91d08be11ab7317e2028442f62ded1cf3877a8254d71daf4bdf94bcffa4f4d1406d5e93cdf1ef176bb039e07235bcd85951301f67e6948706fa18c0b4f3bb82ae903f7639593417d5699567b388a665e3070f723192012fc52850f35a23929ee40259674c52268c81ba8cd734487e4c76d528250c620a0c5166e1013c671779a82cc93fc1d104da3888802db97dc30a1d30065e5c0b79b8d0fb4a294bf2f25ee4084c2f6826ed6041aec8c16a03772bcf83dc9d068d62ede09e1639eaeb982cce700d17b6675df66f75e36795866f2c4c87549d546d5096a6f24ac41b005c22a95908605860befeacd4ff56d9f48bbbdca56ff11fd814ef64aa2eafd66c8dcc83a1900e3b3275994641695bf94ee03fed2b6067253a3b887ecbe2798582013b09d9e401a9a0812f5a83e71488157bc5576a9d942c0457a61e2aa1a42b11d79e006f6d7547abb53653b8efdf4e9289785911716aa84d1c87ee6e298c21672dc3afdf045588663f2a5c7acf59191e48bffb806a1d5606ed9ceea1432352f6e5f57e705985f00a9fc0aa517d889770753e076ce289780c0642c3b0434a877b7153158dc695d961aa7f0c61ca3b6021c7f4d803dc4f04d17ae7592c3d92c1ca97bc08386068886ced86117f7e732b7eefa027b64d5376895dfede12408a1aebc237357cd406394b0c3dc6a0f077c3b4028f059bbbf88457da65d854533a593b094c43b396c1996d1af2f034943cc839812a7e4007a52b58d8976dfe3d788ab04f86b61d207c31aafb6292ce32e20eb360d8bb8a7df462c64c14a0308518c9d8cb4a6e7ac1f1944b0ebfac6e4b4ffb6760e69ba5dad315da9a27452a6245feb1ca5ad4c19968133a5bd1be8c204214b41ffe0678c3f90638b45f946369751e758fe2d375e6f0f5c64bdabc3e99af5208b061d83ca7de6a2eed59860e389c6c198ec4f3c754ab5e4ce46dc2c4a6ff5b087af6e9d5697dcdea105837e59a87c06a2ba8f67ccd8a65df5b7772ecc9f667507fef8f87b998bc408549faccd5fb8750d52fad3ff56a36ffa292fbdf899de0bc7adc8ea2bf2511c7f642e100b5f5c586d5a0bad146eb0535caed8cb48fdf803a672b9b6668e965dba5f49c6941401ef0681425496b0edc520bf42c75a2b87c2a2552ee9126eb5205dce71d4fd034518e1a71272085013ad4951c17a48ef4bb8a8a5f6afd306766da2e09f2957b156ed53f4d81a4c3c1c57809b5513c3fe9f43bd2fdd755d87ea3cbf1b2485961d26b08d766b4c937d30d341128fe3f63e1cc44c88adaf50de4c8bdf48641c4e9110a61a645f05a420c09832c9aae04a7576baee254b73dc385609d0acde1fddba28c488c6cc61331df959c8ff2e40389186158fe5b3f327fa6fd18b88f57675ffb6ac8d59df8a26aa1a29fef7cd4d575ec18178921321776f1335748ca8b956bfc9ae71f85a51450736842807efb635f9581b7ccd15e5be36b2b1a241f7fe2be017a6d2332ec562fdb8ec827cee5f1c47bec2ab27b6b23d275f5da2ff48c953da4c20a8430d64bb4da924508d242fdd5b9a52ed8df779444f6d628aba7ed884b97c949c6f1bdd99297106d33ef9190bf40c3335b2cba723d4991d7ec5f6dbf929d250e8729cdb768da2005a89b266db73903ba5fff1bbf8d358dc4caa52b896adff27a6f1f6a9cea10ef3104205e0abbc61280178cc1a0da4aadc61f8fc59742415e3471cabc900cc0fb2d377e424d1ef24ac439e1be398799632f2f7bc2f39d190e1deefa0789fa49adcd52f3e76917a6c2f148fa31862c3cdabc69aacc1b69d11a4fbc75fad6a6df3c4aa33c7a8467cd393e3ae092e1b1db1ae86ffbf4e3b441a8e42fc172e35efc06bb38c39b62b201d64d17d58a209f64369862e79969f6f70f5b156e75e22b1ba3b4a8e9dbb94493449c443ede622c5a6e3c0dbff6f41f1fc9d22c1b42661c5567d937b66532f0f2a99a038c067b60b3ce9c4b672afdc3a281669ff964b77563c8a498e04c58fe21a790ae5525e969a724b56fee9e02a32210598542dc3d87e15b26c1b484534a2c01597934ef5bc95b11a6f907f2cee344d7fbea3a39f936ab4f987d5ec4964e94b4f01b711089bd12c1409a3f9544761fd32ee2838b52e3615dfccc360f10589cdc8276cdadb0927d7d159d0bed2796e58c7501f75b9292989becab06584bd3d43378645bac12248ee8f0f99f3882355cfbbe60455188f6b032d5cd477b5f7e9e279c1252ba8d936f46f8371c4304889fbf7b2f66da294014ac3b88597c753f885a38f65ffcbb6b6465cd0fdbc79c9a725c628d76e31eb49e3da3447d6f4bf521262ce22828646a83f613c4a2673d86fde7abe1362394ebc3cb60efba6243070f1506fd2c878651eae0e1ec6dfa33ac03c846583cc3065a59e2ced70a62f2c9393f6aaa318dd86bfdacad90c168bfb314e93d1165602deeefbd42144cfd62e6351f45482d3689e402c7f16dbb683a26f3ec4f3f78f35471e9b19166b31c3cc7acbd4d78c82d5ad9a2f2d9397eca4bb6ab6e1f9afad0d9f1748e03c4d9b658808aafe43e19ac19f152884b6f221bbb679c80808cac4a069c007ef97d48975cd8c8eb99a1f24a94afee6a10c6a82d8ecbd0457ffbfbaf93a745858b198f06bf37ce3fecb8ec22be6973f64992dda3751ee0db4ad16a3ab7b5c354e803f4a5b5d9d2dc2fc76a30fca94c1d1b4d38131ea848d1d08a96c4cd9f948eba94adaf20e154453bbd32aab3de6d1f338e5b70d34eea259645dcb751771307038135ccb6f4e025fb2587efad395667810b0b6aaaa816a63a1c1573db4e088806e4b286ea78e43aba961e1776c4341a3291105b42228cf54bc87a96741b093db728d495b23b71fada946490841ee2c5da77a446c462aa2dfcdb516d809c040dc56bfa6bb1aa512356ee8bd2f80b0ad2d135a530a7dfd60f99024dfde8203067c48defad0018886be5bef27c40167efce16eb6c91c74765640f36a52c00198a5496619d99efff8134bab732ec9f4d42aa884b3063cd3462af2203ce441dc48b6538a85c9670728711654175e9ea04d6b3c0b8359c89b48570e2b1f9c619f606192a965f6b56351d4b975933a213f0f623ef5ec6b0f64fb7adf00fb7059eaa9b56ad83cb5cabe4cc7d0a50449266aefdcf97ef51586a5894c4824e7ccdc8caae0e2771ce5870addc08a60fdf175a53d3037187771341b1a77c4d15e90fbfc5b13735f28efbdb2362e1bb3fc99297458ec32321d07ae988d713b51fd8806e56f1f04957fda817f0caad3914a86809beb1662582fe92caa7f2dd362466b6ff5bac1fc0ce01c4c6d72fe92cff9a588ec97d9a0d6c028615de85ccffbbd228dcd4c8fb6a29bbdbf0647e58ec48b828a41b9cd01d4d61cebf4833a27223d717c31b9aeffa7f9852f8f3bf95f8c9d0e578a12c18b8dd42a6ca008b5b5a33e3e128ab26cfb910ba0e6432569a3e4167b6fad39e13a954799d5e97305b43ef198ff879f497e1ed28a138e219a216f34125a753087c19a74ea9a818322c41f9629549b5ccea41e91a3c18362cc673dca37ec52c668fec613d8bdc1f7b97c8324d504b9c2109feaa1db061cc87592fc02343ad5479e14660e80ce89e93bcc78b38e8db6404ae20f344aeaa8ad2620a31ad84ca777dc3f1269f9615f82b7f739ef1b77a19ea4379bff67590c2223547c1214209d524cffe37c60182f79d68442d22498b139cc4fa2557ddc52bf06d9c22d3e5fc76fe7ec90f03a894734dc8e087364e4305e4657d3cef5c3f3847f90f6ba25355a86ff31d742a7c6b4e4d9f79650cbeab0b36f91a3a667872b45e72a0b36be7fd43af23afc0aaf8ea54ccd353748ef43ff1f12eef12dd30f088d757eaaf7b5fbc4d644c0c25adaaef7e0bd7d35accdc3c4f141613a40ff55e043cdb00c55c3f87cd2169c2b960e4e047473c1dbbf5fb014b1af19c408146d1a3376fc5151c25d82dabe42fbb12db0e8c3810a9509efaea266818e7d544f43753080e1f08254c9a810cb88a131f6509f6759683647a7b7f9db9e4886d7334e538ec1a404c53e9bef6db02a515f03042a57d270fe06ae8192c564c0999e3975b2d1d7be6decbad503c84c1ab6730ea355c3cc69e1f99814f4f92df5ea6fb456534d207693ed4252f760e7bbf1f1a06f000c0529939a89b0b51ca8c8cf982b20b7c5b842adcdafa92ceb93ccac90a2a4eaf187872f851256973002eca1df7007e7528e028a9ce60db774516458d6e4f9d6fe63828d0b191da9973ffa792889ac653419461fe6864a24cdc005e8de21d0404328210ca5ef63c064b287fb8ffaa65946cd0efba54610d2f546a5260e163049a49adc206d1c2d3b74221289d2705a7aca9b3c4ebccfd186346a363e9ccff529fbf727ee7aac1dac9c57664ac45a17d9d9f24bcd6b44ef50755505509032b83375e32d0f0fb71fad7e2726ad9bfa28dc125c61c512a6780d905dda82b830f137c81e64c46e82f557cc240b34656f2191d899d13b352fd249419096f1c
01a2d0cb-60dd-7000-a5c7-4fb6250c44e6	registry password	49d2b9d5	\\xec3a24bf7df87b535909c035bd7c7c67346d9cb4bdac821b5352f420f1f31b493673c65ae339ad26c6dff865ad3e9a197e1065802ea4f3f1c1071557f5b05f2841d08c15cacd1f5494b3acdc39e0d6415a3a5f8d7806c530
01a2d0cb-69b8-7001-b36b-35b14fbfb7a8	manifests 1	49d2b9d5	\\x6e330b4758bc6ec1e4b3077bf041b524056f175daa0b3c8e7ba84ea2a633059dd68e4d5e7bb31a0aaac26577c72dbb40310bb402d7ebe23dc24f0205a2412ac2ba088f3bf7404530c4de039ae138e19205f82abdf8d85425c8be9848d8ba09614c738b382fe729ec23f4f8bc14f74f7b800ca49e3aa2fcac041b407b827aa1426b933a568a1324ac663a5d9d43ef03035ee7a440a3919478c3db1f5648f6cc6bb4146e095aa27e5cc7362b103bcc8275cc3d7106d20d1810d06a5c66f338eb590b2f04b9dd15e9117465c5fc20cb92ecb19ea2569e7fcc51415a0ecc64ccd82f834cb30fa2a732020e0d92eec406d8ad142c3123fc4ca31b7946f7b8b41eb30e61343fa46fd48725fdd3e44f7e8cb24f405655e2f378369f7d100c54525949ca64ecae0f6eb0eaf4a95a0416ee76f13a75ad138d3ae3dd42b437c659a2b9d8cab0c951b3eb813af52a6b34f176ac450abb622f4b32a951d95f9d0c96629941c684c08167c05caa41c999b85988460b63ba8f739cd595
01a2d0cb-7036-7001-9205-f5b8f09a30df	manifests 1	49d2b9d5	\\xe2b472952ca61bf15a8710d5c49a3dc65d22232ad267d4cb9bde735355a818f67f11534a2ca79f329f17e2087927b19305141b6d8520f92fc9ec3718aa1d7e3765c4260e7114da94c6a0dbbd10c34855844afdd8f1389be4fd3ca217a5569c93b2d49b8a8f1a743b81742e3f5b33dfb5c6465a884a9397a384deb8afbecbf68e3101a1d2b0635247a073d2fe035297f3f25e05aa8a7cacad6220a0fbcd982546d213b7696022774d6ef609f7a9fd958e617711fc52b6d3debfa63400ac1287ddd1edb2846da0062db78c9cd5fbadea0b7d792f31116a40bacdcf990700cad9a175d411e7670b47df87ea6035a5bfa7bdd2757b04ea038317ccaf34e35484b6bc9f53006e46e4d2db9ee47377d8c053fbbb6c53d98808a02031d2bbe69dc34d3858ecaa4bd79166f56ecaadffcb3f379d14ef10047f26f2870d65bb5627dfdfe196cc4cb8aa999baec7a7f8e8293fe1fbcafa59c9e68b268e3b518fe65c21aa12a897feea61336452396b4947ff7986bb293c5d2c0af6
1b8ac49e-626a-98df-e7de-bd6ecfcd517a	017bc16b-820c-4aca-819e-46eaaf3cf7be	49d2b9d5	\\x6420ad5cc02bb55e7b4f6d7256ccf7ffdef2dd1289c83dd4933494ed04ee430eb84e5b047dba040a10e2ded2a651af41a3f7c1bec7e1f65c47756408ccb542b1d77f852879cd4668ee5f72548dc4740197387998c2b23dd70c02bc1f074cb6e429f4659664bdee773b3ddb7e65accd3d763ef80dd55c47eeb7a149fed08df0661f342c6c2b9694e8a2e51f6ae264ebe54e4a1f83d7818466d1b8604819d1c48773de056d820c325bb0c5cb4bc1db6786005939ffc2425fd5c4111606b40e8b7d87470af67f556e93c115865829f40606c476545112d676cc6b4050780906b4bb236bb1b173346f64a5c513037e4fce43025df6515a4b86f86c17bc3f4853f89a60f28da2a051a8304d45f0f71b555e2577a58eb98663970c8e2838bd950ceb993d31141daad9c547e7e5574775daa5b9ebc843d0d68b9cb86f639ae43b9f75caff1187d8ee3492752e48703110840b50bfc1a3a3c270d94fd2f05ddbb7dbbd833482501bc5f5a4b03ef52dc49eb126508e915b80365f360fac6cb507e3d8e2f7676b08787e8fa95ea87bef7d0e24eb5869
1b8ac49e-626a-98df-e7de-bd6ecfcd517a	d3536f53-643f-4306-b460-086d960894de	49d2b9d5	\\xc1e2069ca57247a57c04150daa7ff25c7f7ca9083608b8761b165cf03297857235e50f9b7ffbd0cac30bff997e1c702ce32538356dcf9101474c7f497a2ca338d42def287b764c3f797c584ca10fff3bb13788e6eee4b34d9b6563bdee8826b3b900cb32936b6ffffea46e109d3d55ec0e99f731de56426aef18d8449ef4d3eb2c788e5218029bcb27cb189d4f5de027fd0c517931641e9a2145d711474ff5fc84df060e69fd5808d2e48c1956506403a161f8cf773c85a759cf913051
01a2d0cb-69b8-7001-b36b-35b14fbfb7a8	manifests 2	49d2b9d5	\\xe6c712ce4e668110c0dcf54c8cdd5af5d4e3223a20d4d53fcc67cdf4952956ee7852754821c4c5b45e58b5df5586e66baab1bf40799dc203c17ca5ab95b8a79c77694b412b2c57cd3defe5f89fdde9a12733cd8815b8d1c5ca06bb410ab0df880f886c801265efa0768243cf4d2121ef428d349bf4db8833e1aa82d9a64ca6c186ec4b9f69ca0dd5588838c6211750905521f78d42b8a0acf8769534797518b0751da3c23dab78b52d59af1a589ab43e35cdceb598b270249dc025fd42c1b64aca84459905b45f79eaaefafe94fde01ba671463bf80a19116c81281f15f9d87263c3aa3927947bc6c083bb5a7ccb8c182949d19689c0eea0473b75ed14211f0a56d53bc6cae71d61e6899a97281c01a9d509a531520569f2b4789e8b400e13ca766977c37c756557d84423f42d9f8b268fcb291d38df21caab8e4dc2cb1334cda24c31f35e4656bffb41a09f27dfef73f510fefc76fc23055f5479e2239672b2a91ad96ebaba7cb9a89626a87fcf3cba81a3fd78b89d
\.


--
-- Data for Name: tenants; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.tenants (name, record, pools, queueing) FROM stdin;
acme	{"name":"acme","quota":{"applications":10,"cpu":16000},"storage_user":null,"is_suspended":false,"is_forced":false,"generation":0,"lagging":[],"suspend_time":null,"revision":1}	[]	{"max_priority":10,"share":2,"backoff_end":null}
late	{"name":"late","quota":{},"storage_user":null,"is_suspended":true,"is_forced":false,"generation":1,"lagging":[],"suspend_time":1798799324535,"revision":0}	[]	{"max_priority":0,"share":null,"backoff_end":null}
\.


--
-- Data for Name: tokens; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.tokens (id, name, credential, request_id, digest, revoke_time, revoke_request_id, writes, body) FROM stdin;
01a2d0cb-7acf-70b5-ba16-b3c644d75592	ci	sha256:f0ca2dbbe0ac310f2b72cf18cd5dc96fb95704335c6d292508ef3d5319e925b3	cli-2460560ebf0df378f53dc6a2ea9b8a45	-1741216597786424874	\N	\N	1	\\x0a02636910021a0461636d65322430316132643063622d376163662d373062352d626131362d6233633634346437353539323a13616e6f6e796d6f7573403132372e302e302e31420c08ddffddd90610c0dfcaae03
\.


--
-- Data for Name: usage_hours; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.usage_hours (allocation, start_time, end_time, tenant, application, cluster, record) FROM stdin;
01a2d0cb-6814-7001-92c0-57d60ee50d35	1798797600000	253402300799000			a	{"allocation":"01a2d0cb-6814-7001-92c0-57d60ee50d35","start":1798797600000,"accrued":{},"since":1798799321111,"charge":{"cluster":"a","rate":{"cpu":1000,"memory":1073741824,"storage":2147483648}},"end":253402300799000}
01a2d0cb-683d-7001-a6d3-989b3a96556b	1798797600000	253402300799000	acme	shop	a	{"allocation":"01a2d0cb-683d-7001-a6d3-989b3a96556b","start":1798797600000,"accrued":{},"since":1798799321153,"charge":{"tenant":"acme","application":"shop","cluster":"a","rate":{"cpu":1000,"memory":134217728,"storage":2147483648}},"end":253402300799000}
01a2d0cb-6876-7001-8787-a61258e78c91	1798797600000	1798799321274		old	a	{"allocation":"01a2d0cb-6876-7001-8787-a61258e78c91","start":1798797600000,"accrued":{"cpu":6700,"memory":8992587776,"storage":143881404416},"since":1798799321274,"charge":{"application":"old","cluster":"a","rate":{"cpu":100,"memory":134217728,"storage":2147483648}},"end":1798799321274}
01a2d0cb-6939-7002-a0ce-5a70f4aa5bdc	1798797600000	253402300799000	acme	api	a	{"allocation":"01a2d0cb-6939-7002-a0ce-5a70f4aa5bdc","start":1798797600000,"accrued":{},"since":1798799321408,"charge":{"tenant":"acme","application":"api","cluster":"a","rate":{"cpu":1000,"memory":134217728,"storage":2147483648}},"end":253402300799000}
01a2d0cb-69b8-7001-b36b-35b14fbfb7a8	1798797600000	253402300799000	acme	wiki	a	{"allocation":"01a2d0cb-69b8-7001-b36b-35b14fbfb7a8","start":1798797600000,"accrued":{},"since":1798799321532,"charge":{"tenant":"acme","application":"wiki","cluster":"a","rate":{"cpu":100}},"end":253402300799000}
01a2d0cb-7036-7001-9205-f5b8f09a30df	1798797600000	1798799324539	late	wiki	a	{"allocation":"01a2d0cb-7036-7001-9205-f5b8f09a30df","start":1798797600000,"accrued":{"cpu":134700},"since":1798799324539,"charge":{"tenant":"late","application":"wiki","cluster":"a","rate":{"cpu":100}},"end":1798799324539}
01a2d0cb-914f-7001-8229-b3fba19b09c4	1798797600000	253402300799000		new	a	{"allocation":"01a2d0cb-914f-7001-8229-b3fba19b09c4","start":1798797600000,"accrued":{},"since":1798799331665,"charge":{"application":"new","cluster":"a","rate":{"cpu":100,"memory":134217728,"storage":2147483648}},"end":253402300799000}
\.


--
-- Name: allocations allocations_pkey; Type: CONSTRAINT; Schema: public; Owner: berth
--

ALTER TABLE ONLY public.allocations
    ADD CONSTRAINT allocations_pkey PRIMARY KEY (id);


--
-- Name: assignments assignments_pkey; Type: CONSTRAINT; Schema: public; Owner: berth
--

ALTER TABLE ONLY public.assignments
    ADD CONSTRAINT assignments_pkey PRIMARY KEY (cluster_id);


--
-- Name: audit_events audit_events_pkey; Type: CONSTRAINT; Schema: public; Owner: berth
--

ALTER TABLE ONLY public.audit_events
    ADD CONSTRAINT audit_events_pkey PRIMARY KEY (id);


--
-- Name: budgets budgets_pkey; Type: CONSTRAINT; Schema: public; Owner: berth
--

ALTER TABLE ONLY public.budgets
    ADD CONSTRAINT budgets_pkey PRIMARY KEY (cluster, namespace);


--
-- Name: charge_journal charge_journal_pkey; Type: CONSTRAINT; Schema: public; Owner: berth
--

ALTER TABLE ONLY public.charge_journal
    ADD CONSTRAINT charge_journal_pkey PRIMARY KEY (version);


--
-- Name: clusters clusters_name_key; Type: CONSTRAINT; Schema: public; Owner: berth
--

ALTER TABLE ONLY public.clusters
    ADD CONSTRAINT clusters_name_key UNIQUE (name);


--
-- Name: clusters clusters_pkey; Type: CONSTRAINT; Schema: public; Owner: berth
--

ALTER TABLE ONLY public.clusters
    ADD CONSTRAINT clusters_pkey PRIMARY KEY (id);


--
-- Name: decisions decisions_pkey; Type: CONSTRAINT; Schema: public; Owner: berth
--

ALTER TABLE ONLY public.decisions
    ADD CONSTRAINT decisions_pkey PRIMARY KEY (id);


--
-- Name: environments environments_pkey; Type: CONSTRAINT; Schema: public; Owner: berth
--

ALTER TABLE ONLY public.environments
    ADD CONSTRAINT environments_pkey PRIMARY KEY (tenant, name);


--
-- Name: grants grants_pkey; Type: CONSTRAINT; Schema: public; Owner: berth
--

ALTER TABLE ONLY public.grants
    ADD CONSTRAINT grants_pkey PRIMARY KEY (allocation);


--
-- Name: health_records health_records_pkey; Type: CONSTRAINT; Schema: public; Owner: berth
--

ALTER TABLE ONLY public.health_records
    ADD CONSTRAINT health_records_pkey PRIMARY KEY (cluster_id, record_time);


--
-- Name: leases leases_pkey; Type: CONSTRAINT; Schema: public; Owner: berth
--

ALTER TABLE ONLY public.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (name);


--
-- Name: machine_records machine_records_pkey; Type: CONSTRAINT; Schema: public; Owner: berth
--

ALTER TABLE ONLY public.machine_records
    ADD CONSTRAINT machine_records_pkey PRIMARY KEY (cluster_id, kind);


--
-- Name: operations operations_pkey; Type: CONSTRAINT; Schema: public; Owner: berth
--

ALTER TABLE ONLY public.operations
    ADD CONSTRAINT operations_pkey PRIMARY KEY (id);


--
-- Name: placements placements_pkey; Type: CONSTRAINT; Schema: public; Owner: berth
--

ALTER TABLE ONLY public.placements
    ADD CONSTRAINT placements_pkey PRIMARY KEY (tenant, name);


--
-- Name: pools pools_pkey; Type: CONSTRAINT; Schema: public; Owner: berth
--

ALTER TABLE ONLY public.pools
    ADD CONSTRAINT pools_pkey PRIMARY KEY (name);


--
-- Name: receipts receipts_pkey; Type: CONSTRAINT; Schema: public; Owner: berth
--

ALTER TABLE ONLY public.receipts
    ADD CONSTRAINT receipts_pkey PRIMARY KEY (method, request_id);


--
-- Name: restraints restraints_pkey; Type: CONSTRAINT; Schema: public; Owner: berth
--

ALTER TABLE ONLY public.restraints
    ADD CONSTRAINT restraints_pkey PRIMARY KEY (cluster, subject, cause);


--
-- Name: rotations rotations_pkey; Type: CONSTRAINT; Schema: public; Owner: berth
--

ALTER TABLE ONLY public.rotations
    ADD CONSTRAINT rotations_pkey PRIMARY KEY (pool);


--
-- Name: seaql_migrations seaql_migrations_pkey; Type: CONSTRAINT; Schema: public; Owner: berth
--

ALTER TABLE ONLY public.seaql_migrations
    ADD CONSTRAINT seaql_migrations_pkey PRIMARY KEY (version);


--
-- Name: secrets secrets_pkey; Type: CONSTRAINT; Schema: public; Owner: berth
--

ALTER TABLE ONLY public.secrets
    ADD CONSTRAINT secrets_pkey PRIMARY KEY (owner, purpose);


--
-- Name: tenants tenants_pkey; Type: CONSTRAINT; Schema: public; Owner: berth
--

ALTER TABLE ONLY public.tenants
    ADD CONSTRAINT tenants_pkey PRIMARY KEY (name);


--
-- Name: tokens tokens_pkey; Type: CONSTRAINT; Schema: public; Owner: berth
--

ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (id);


--
-- Name: usage_hours usage_hours_pkey; Type: CONSTRAINT; Schema: public; Owner: berth
--

ALTER TABLE ONLY public.usage_hours
    ADD CONSTRAINT usage_hours_pkey PRIMARY KEY (allocation, start_time);


--
-- Name: allocations_application; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX allocations_application ON public.allocations USING btree (application, id) WHERE (application IS NOT NULL);


--
-- Name: allocations_cluster; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX allocations_cluster ON public.allocations USING btree (cluster, id);


--
-- Name: allocations_drifted; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX allocations_drifted ON public.allocations USING btree (id) WHERE is_drifted;


--
-- Name: allocations_ended; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX allocations_ended ON public.allocations USING btree (idle_since, id) WHERE (state = ANY (ARRAY['RELEASED'::text, 'FAILED'::text, 'EXPIRED'::text]));


--
-- Name: allocations_idle; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX allocations_idle ON public.allocations USING btree (state, idle_since) WHERE (idle_since IS NOT NULL);


--
-- Name: allocations_pool; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX allocations_pool ON public.allocations USING btree (pool, id) WHERE (pool IS NOT NULL);


--
-- Name: allocations_request; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX allocations_request ON public.allocations USING btree (split_part(split_part(record, '"request":{"id":'::text, 2), ',"digest":'::text, 1)) WHERE (idle_since IS NOT NULL);


--
-- Name: allocations_state; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX allocations_state ON public.allocations USING btree (state, id);


--
-- Name: allocations_tenant; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX allocations_tenant ON public.allocations USING btree (tenant, id) WHERE (tenant IS NOT NULL);


--
-- Name: allocations_version; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX allocations_version ON public.allocations USING btree (version);


--
-- Name: audit_events_caller; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX audit_events_caller ON public.audit_events USING btree (caller, id);


--
-- Name: audit_events_cluster; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX audit_events_cluster ON public.audit_events USING btree (cluster, id) WHERE (cluster IS NOT NULL);


--
-- Name: audit_events_method; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX audit_events_method ON public.audit_events USING btree (method, id);


--
-- Name: audit_events_tenant; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX audit_events_tenant ON public.audit_events USING btree (tenant, id) WHERE (tenant IS NOT NULL);


--
-- Name: budgets_environment; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX budgets_environment ON public.budgets USING btree (environment);


--
-- Name: decisions_application; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX decisions_application ON public.decisions USING btree (application, id) WHERE (application IS NOT NULL);


--
-- Name: decisions_cluster; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX decisions_cluster ON public.decisions USING btree (cluster, id) WHERE (cluster IS NOT NULL);


--
-- Name: decisions_pool; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX decisions_pool ON public.decisions USING btree (pool, id) WHERE (pool IS NOT NULL);


--
-- Name: decisions_refused; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX decisions_refused ON public.decisions USING btree (outcome, id) WHERE (outcome <> 'placed'::text);


--
-- Name: decisions_tenant; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX decisions_tenant ON public.decisions USING btree (tenant, id) WHERE (tenant IS NOT NULL);


--
-- Name: environments_cluster; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX environments_cluster ON public.environments USING btree (cluster, tenant, name);


--
-- Name: environments_pending; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX environments_pending ON public.environments USING btree (tenant, name) WHERE is_pending;


--
-- Name: operations_cluster; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX operations_cluster ON public.operations USING btree (cluster, id) WHERE (cluster IS NOT NULL);


--
-- Name: operations_ended; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX operations_ended ON public.operations USING btree (end_time) WHERE (end_time IS NOT NULL);


--
-- Name: operations_live; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX operations_live ON public.operations USING btree (lane, "position") WHERE (end_time IS NULL);


--
-- Name: operations_parent; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX operations_parent ON public.operations USING btree (parent, id) WHERE (parent IS NOT NULL);


--
-- Name: operations_tenant; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX operations_tenant ON public.operations USING btree (tenant, id) WHERE (tenant IS NOT NULL);


--
-- Name: placements_deleted; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX placements_deleted ON public.placements USING btree (delete_time) WHERE (delete_time IS NOT NULL);


--
-- Name: placements_version; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX placements_version ON public.placements USING btree (version);


--
-- Name: receipts_time; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX receipts_time ON public.receipts USING btree (create_time);


--
-- Name: restraints_cause; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX restraints_cause ON public.restraints USING btree (cluster, cause);


--
-- Name: tokens_credential; Type: INDEX; Schema: public; Owner: berth
--

CREATE UNIQUE INDEX tokens_credential ON public.tokens USING btree (credential) WHERE (revoke_time IS NULL);


--
-- Name: tokens_name; Type: INDEX; Schema: public; Owner: berth
--

CREATE UNIQUE INDEX tokens_name ON public.tokens USING btree (name) WHERE (revoke_time IS NULL);


--
-- Name: tokens_request; Type: INDEX; Schema: public; Owner: berth
--

CREATE UNIQUE INDEX tokens_request ON public.tokens USING btree (request_id) WHERE (request_id IS NOT NULL);


--
-- Name: usage_hours_closed; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX usage_hours_closed ON public.usage_hours USING btree (end_time) WHERE (end_time < '253402300799000'::bigint);


--
-- Name: usage_hours_open; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX usage_hours_open ON public.usage_hours USING btree (allocation) WHERE (end_time = '253402300799000'::bigint);


--
-- Name: usage_hours_owner; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX usage_hours_owner ON public.usage_hours USING btree (tenant, application, allocation, start_time, end_time);


--
-- Name: assignments assignments_cluster_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: berth
--

ALTER TABLE ONLY public.assignments
    ADD CONSTRAINT assignments_cluster_id_fkey FOREIGN KEY (cluster_id) REFERENCES public.clusters(id) ON DELETE CASCADE;


--
-- Name: health_records health_records_cluster_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: berth
--

ALTER TABLE ONLY public.health_records
    ADD CONSTRAINT health_records_cluster_id_fkey FOREIGN KEY (cluster_id) REFERENCES public.clusters(id) ON DELETE CASCADE;


--
-- Name: machine_records machine_records_cluster_id_fkey; Type: FK CONSTRAINT; Schema: public; Owner: berth
--

ALTER TABLE ONLY public.machine_records
    ADD CONSTRAINT machine_records_cluster_id_fkey FOREIGN KEY (cluster_id) REFERENCES public.clusters(id) ON DELETE CASCADE;


--
-- PostgreSQL database dump complete
--

\unrestrict YHf1WzbHZfwGeuLsuQiCwyprimoFqGIWclwpSTldOdHIspnpXc7ao5C2HQVW9Tq

