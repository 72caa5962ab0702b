--
-- PostgreSQL database dump
--

\restrict gbeBX54AwEXiTimYCuoQA92O5MTxf6qBeiAQ9uFSFxZmGHZsvYICjUKAb8BWZm1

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
    version bigint DEFAULT 0 NOT NULL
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
-- Name: clusters; Type: TABLE; Schema: public; Owner: berth
--

CREATE TABLE public.clusters (
    id uuid NOT NULL,
    name text NOT NULL,
    is_probed boolean NOT NULL,
    credentials_revision bigint NOT NULL,
    record text NOT NULL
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
    retry_time bigint NOT NULL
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
    create_time bigint NOT NULL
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
    record text NOT NULL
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
-- Data for Name: allocations; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.allocations (id, cluster, pool, tenant, application, state, idle_since, record, version) FROM stdin;
01a2ae34-2cc7-7001-892e-7d88a6d272fc	a	\N	\N	\N	RESERVED	\N	{"id":"01a2ae34-2cc7-7001-892e-7d88a6d272fc","cluster":"a","state":"RESERVED","workload":{"demand":[{"name":"app","kind":"app","replicas":1,"requests":{"cpu":1000,"memory":1073741824,"pods":1},"storage":2147483648}],"hold_ttl":900000},"hold":{"expire_time":1798219884647,"spots":[{"node-1":1}]},"observed_replicas":0,"decision":"01a2ae34-2cc7-7000-9de0-4ad9648553c7","request":{"id":"before-the-backup","digest":3489323675912785964},"create_time":1798218984647}	68719476737
01a2ae34-2ce0-7001-9769-f3c29098728a	a	\N	acme	shop	RESERVED	\N	{"id":"01a2ae34-2ce0-7001-9769-f3c29098728a","cluster":"a","state":"RESERVED","workload":{"demand":[{"name":"app","kind":"app","replicas":1,"requests":{"cpu":1000,"memory":134217728,"pods":1},"storage":2147483648}],"tenant":"acme","application":"shop","hold_ttl":900000},"hold":{"expire_time":1798219884672,"spots":[{"node-2":1}]},"observed_replicas":0,"decision":"01a2ae34-2ce0-7000-b9d4-d4b376b53a4d","request":{"id":"cli-2d2cac33cbdc8c7becc35424e771d143","digest":620338578604624207},"create_time":1798218984672}	68719476738
01a2ae34-2cf2-7001-836b-14e871d300c8	a	\N	\N	old	RELEASED	1798218984708	{"id":"01a2ae34-2cf2-7001-836b-14e871d300c8","cluster":"a","state":"RELEASED","workload":{"demand":[{"name":"app","kind":"app","replicas":1,"requests":{"cpu":100,"memory":134217728,"pods":1},"storage":2147483648}],"application":"old","hold_ttl":900000},"observed_replicas":0,"decision":"01a2ae34-2cf2-7000-b65a-73ecadf09843","request":{"id":"cli-32fe17e01a5f0e7b9df07732a776272e","digest":2416830910488950275},"create_time":1798218984690,"end_time":1798218984708}	68719476740
01a2ae34-304c-7001-9c51-ab3bfc3cd1c5	a	\N	late	wiki	PAUSED	\N	{"id":"01a2ae34-304c-7001-9c51-ab3bfc3cd1c5","cluster":"a","state":"PAUSED","suspended_from":"ACTIVE","workload":{"demand":[{"name":"wiki","kind":"app","replicas":1,"requests":{"cpu":100,"memory":0,"pods":1},"storage":0,"surge":1,"pod_labels":{"app":"wiki"},"template":4546892448097385405}],"tenant":"late","application":"wiki","pods":{"namespace":"late-wiki-ae2e8e32"},"hold_ttl":900000},"observed_replicas":0,"decision":"01a2ae34-304c-7000-b032-e5f0d2f1d354","create_time":1798218985548}	68719476754
01a2ae34-4989-7001-b77b-9f8c4da1aea9	a	\N	\N	new	RESERVED	\N	{"id":"01a2ae34-4989-7001-b77b-9f8c4da1aea9","cluster":"a","state":"RESERVED","workload":{"demand":[{"name":"app","kind":"app","replicas":1,"requests":{"cpu":100,"memory":134217728,"pods":1},"storage":2147483648}],"application":"new","hold_ttl":900000},"hold":{"expire_time":1798219892009,"spots":[{"node-1":1}]},"observed_replicas":0,"decision":"01a2ae34-4989-7000-9ac7-320de82fd248","request":{"id":"cli-21340a6ef956b1f0fab40794bc525e5b","digest":13300726069625203943},"create_time":1798218992009}	137438953472
01a2ae34-2d28-7001-8267-b716b4e05d36	a	\N	acme	wiki	ACTIVE	\N	{"id":"01a2ae34-2d28-7001-8267-b716b4e05d36","cluster":"a","state":"ACTIVE","workload":{"demand":[{"name":"wiki","kind":"app","replicas":1,"requests":{"cpu":100,"memory":0,"pods":1},"storage":0,"surge":1,"pod_labels":{"app":"wiki"},"template":4546892448097385405}],"tenant":"acme","application":"wiki","pods":{"namespace":"acme-wiki-c2e1b069"},"hold_ttl":900000},"observed_replicas":1,"decision":"01a2ae34-2d28-7000-8464-a48683e25b29","create_time":1798218984744}	137438953475
\.


--
-- Data for Name: assignments; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.assignments (cluster_id, prober, epoch) FROM stdin;
01a2ae34-2943-7000-b01a-7d567c855331	3d66b0fdac8a65d0	2
\.


--
-- Data for Name: audit_events; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.audit_events (id, caller, method, cluster, tenant, body) FROM stdin;
01a2ae34-28ad-7358-b5a0-b08474d39195	anonymous	RegisterCluster	a	\N	\\x0a2430316132616533342d323861642d373335382d623561302d623038343734643339313935120c08e7c9bad90610c0fed59c021a13616e6f6e796d6f7573403132372e302e302e31320f5265676973746572436c75737465723a01614a1b0a0e636c75737465722e6c6162656c731209746965723d676f6c644a110a0c636c75737465722e6e616d651201614a280a16636c75737465722e6e6f64655f74656d706c61746573120e286e6f74207265636f72646564294a1c0a0a6b756265636f6e666967120e286e6f74207265636f72646564294a320a0a726571756573745f69641224636c692d303430653966363832646538306366313238613337333939326139346535353052024f4b
01a2ae34-2cb7-715a-89eb-bd3c5412d25a	anonymous	CreatePool	\N	\N	\\x0a2430316132616533342d326362372d373135612d383965622d626433633534313264323561120c08e8c9bad90610c097f1ac021a13616e6f6e796d6f7573403132372e302e302e31320a437265617465506f6f6c4a120a0d706f6f6c2e636c7573746572731201614a110a09706f6f6c2e6e616d65120470726f644a250a0d706f6f6c2e7374726174656779121453545241544547595f524f554e445f524f42494e4a320a0a726571756573745f69641224636c692d386165363339363439343533656263373431336639633239363333626363656152024f4b
01a2ae34-2d14-72ed-b180-b9b36c84ace6	anonymous	UpdateTenant	\N	acme	\\x0a2430316132616533342d326431342d373265642d623138302d623962333663383461636536120c08e8c9bad9061080ba9dd9021a13616e6f6e796d6f7573403132372e302e302e31320c55706461746554656e616e74420461636d654a320a0a726571756573745f69641224636c692d31633337303261623834366638666363666562316335623761623130356666374a1d0a0b74656e616e742e65746167120e286e6f74207265636f72646564294a130a0b74656e616e742e6e616d65120461636d654a270a0c74656e616e742e71756f746112176170706c69636174696f6e733d31302c206370753d31364a1a0a117570646174655f6d61736b2e7061746873120571756f746152024f4b
01a2ae34-32d3-7374-aed4-3d011e5a79bd	anonymous	SuspendTenant	\N	late	\\x0a2430316132616533342d333264332d373337342d616564342d336430313165356137396264120b08eac9bad90610c0edfd5c1a13616e6f6e796d6f7573403132372e302e302e31320d53757370656e6454656e616e7442046c6174654a0c0a046e616d6512046c6174654a320a0a726571756573745f69641224636c692d626662373531643239306466383664616130626534636662303130386261666252024f4b
01a2ae34-3561-73c5-af98-efaeb52dee6e	anonymous	PatchMachineSettings	a	\N	\\x0a2430316132616533342d333536312d373363352d616639382d656661656235326465653665120c08eac9bad90610c0ecea94031a13616e6f6e796d6f7573403132372e302e302e31321450617463684d616368696e6553657474696e67733a01614a0c0a07636c75737465721201614a200a057061746368121764656661756c74733d286e6f74207265636f72646564294a320a0a726571756573745f69641224636c692d303330336238353739306535303665396338313537306661363265336164373352024f4b
01a2ae34-357e-7302-874d-6d9d92b83ef5	anonymous	CreateToken	\N	\N	\\x0a2430316132616533342d333537652d373330322d383734642d366439643932623833656635120c08eac9bad9061080efd4a2031a13616e6f6e796d6f7573403132372e302e302e31320b437265617465546f6b656e4a320a0a726571756573745f69641224636c692d30333838353764326636336336636261653230653766373263393566323236394a100a0a746f6b656e2e6e616d65120263694a1c0a0a746f6b656e2e726f6c65120e524f4c455f414c4c4f4341544f524a150a0d746f6b656e2e74656e616e7473120461636d6552024f4b
01a2ae34-499b-7142-896f-0793841001b9	anonymous	BootstrapCluster	a	\N	\\x0a2430316132616533342d343939622d373134322d383936662d303739333834313030316239120b08f0c9bad90610c0f9ef0c1a13616e6f6e796d6f7573403132372e302e302e313210426f6f747374726170436c75737465723a01614a090a046e616d651201614a320a0a726571756573745f69641224636c692d663930643036306566326438356131306463396630623932383137323165653952024f4b
01a2ae34-4e12-723f-8544-bf1e7d9249a5	anonymous	UpdateCluster	a	\N	\\x0a2430316132616533342d346531322d373233662d383534342d626631653764393234396135120b08f1c9bad9061080fd87511a13616e6f6e796d6f7573403132372e302e302e31320d557064617465436c75737465723a01614a190a14636c75737465722e6170706c69636174696f6e731201344a2e0a11636c75737465722e626f6f7473747261701219424f4f5453545241505f53544154455f5355434345454445444a260a19636c75737465722e6372656174655f74696d652e6e616e6f7312093734373030303030304a290a1b636c75737465722e6372656174655f74696d652e7365636f6e6473120a313739383231383938334a2d0a1b636c75737465722e6865616c74682e636572746966696361746573120e286e6f74207265636f72646564294a2e0a1c636c75737465722e6865616c74682e636865636b732e6164646f6e73120e286e6f74207265636f72646564294a390a27636c75737465722e6865616c74682e636865636b732e6170695f7365727665722e726561736f6e120e286e6f74207265636f72646564294a3f0a27636c75737465722e6865616c74682e636865636b732e6170695f7365727665722e7374617475731214434845434b5f5354415455535f4845414c5448594a3b0a29636c75737465722e6865616c74682e636865636b732e6365727469666963617465732e726561736f6e120e286e6f74207265636f72646564294a410a29636c75737465722e6865616c74682e636865636b732e6365727469666963617465732e7374617475731214434845434b5f5354415455535f4845414c5448594a3f0a2d636c75737465722e6865616c74682e636865636b732e6d656d6265725f646973636f766572792e726561736f6e120e286e6f74207265636f72646564294a490a2d636c75737465722e6865616c74682e636865636b732e6d656d6265725f646973636f766572792e7374617475731218434845434b5f5354415455535f554e535550504f525445444a270a1c636c75737465722e6865616c74682e6c6174656e63792e6e616e6f731207383630333730374a280a16636c75737465722e6865616c74682e6d657373616765120e286e6f74207265636f72646564294a2c0a1f636c75737465722e6865616c74682e70726f62655f74696d652e6e616e6f7312093830373030303030304a2f0a21636c75737465722e6865616c74682e70726f62655f74696d652e7365636f6e6473120a313739383231383939324a1f0a1a636c75737465722e6865616c74682e72656164795f6e6f6465731201324a2e0a15636c75737465722e6865616c74682e73746174757312154845414c54485f5354415455535f4845414c5448594a1f0a1a636c75737465722e6865616c74682e746f74616c5f6e6f6465731201324a210a16636c75737465722e6865616c74682e76657273696f6e120776312e33342e334a1a0a12636c75737465722e69735f64656661756c741204747275654a1b0a0e636c75737465722e6c6162656c731209746965723d676f6c644a110a0c636c75737465722e6e616d651201614a280a16636c75737465722e6e6f64655f74656d706c61746573120e286e6f74207265636f72646564294a1f0a0d636c75737465722e706f6f6c73120e286e6f74207265636f72646564294a320a20636c75737465722e7072657061726174696f6e2e6f7065726174696f6e5f6964120e286e6f74207265636f72646564294a260a1b636c75737465722e7072657061726174696f6e2e70726f66696c65120764656661756c744a2a0a18636c75737465722e72656769737472792e61646472657373120e286e6f74207265636f72646564294a270a15636c75737465722e72656769737472792e6e6f7465120e286e6f74207265636f72646564294a2e0a1c636c75737465722e72656769737472792e70756c6c5f736563726574120e286e6f74207265636f72646564294a200a0e636c75737465722e736572766572120e286e6f74207265636f72646564294a270a0d636c75737465722e73746174651216434c55535445525f53544154455f494e4143544956454a260a19636c75737465722e7570646174655f74696d652e6e616e6f7312093734373030303030304a290a1b636c75737465722e7570646174655f74696d652e7365636f6e6473120a313739383231383938334a250a17636c75737465722e7574696c69736174696f6e2e637075120a302e32353535353535374a290a1a636c75737465722e7574696c69736174696f6e2e6d656d6f7279120b302e3034313636363636384a270a18636c75737465722e7574696c69736174696f6e2e706f6473120b302e3031353135313531364a130a0e636c75737465722e7765696768741201314a320a0a726571756573745f69641224636c692d62393434353037653163663436656130306133613637666239326664383163394a1a0a117570646174655f6d61736b2e70617468731205737461746552024f4b
01a2ae34-6226-70f8-8e3d-c35fcdd40822	anonymous	ExportKubeconfig	a	\N	\\x0a2430316132616533342d363232362d373066382d386533642d633335666364643430383232120c08f6c9bad9061080f3e893011a13616e6f6e796d6f7573403132372e302e302e3132104578706f72744b756265636f6e6669673a01614a090a046e616d6512016152024f4b
\.


--
-- Data for Name: clusters; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.clusters (id, name, is_probed, credentials_revision, record) FROM stdin;
01a2ae34-2943-7000-b01a-7d567c855331	a	f	1	{"id":"01a2ae34-2943-7000-b01a-7d567c855331","name":"a","fingerprint":"02d60513-ace7-47da-ba50-da4ebdc1e537","server":"https://127.0.0.1:25371","settings":{"description":"","region":null,"provider":null,"weight":1,"labels":{"tier":"gold"},"is_default":false,"state":"inactive","storage_capacity":null,"pod_overhead":null,"node_templates":[{"name":"big","allocatable":{"cpu":1000,"memory":1073741824,"pods":110},"labels":{"pool":"big"},"taints":[],"selector":[],"max_nodes":1}],"object_storage":null,"status_annotation":null,"checks":{"addons":[],"members":{},"member_overrides":{}}},"bootstrap":"succeeded","preparation":{"profile":"default","operation":"01a2ae34-499f-7000-b3f4-9cd6af6e8ab6","message":""},"installation":{"registry_address":"registry.berth-build.svc.cluster.local:5000","pull_secret":"berth-build/registry-credentials","nodes_can_pull":false,"pull_note":"Nodes cannot pull from the registry until a profile turns on the registry mirror.","workloads":[{"kind":"Deployment","namespace":"berth-build","name":"registry"}]},"certificate_import":null,"checks_revision":1,"closed_gates":{},"failure_time":null,"revision":3,"credentials_revision":1,"create_time":1798218983747,"update_time":1798218993172}
\.


--
-- Data for Name: decisions; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.decisions (id, cluster, pool, tenant, application, outcome, body) FROM stdin;
01a2ae34-2cc7-7000-9de0-4ad9648553c7	a	\N	\N	\N	placed	\\x0a2430316132616533342d326363372d373030302d396465302d34616439363438353533633710011a120a016111000000000030684018012802320030013a0161422430316132616533342d326363372d373030312d383932652d3764383861366432373266634a13616e6f6e796d6f7573403132372e302e302e316a270a036170701001180122080a03637075120131220d0a066d656d6f72791203314769320332476982010c08e8c9bad90610c0dfc1b402880101
01a2ae34-2ce0-7000-b9d4-d4b376b53a4d	a	\N	acme	shop	placed	\\x0a2430316132616533342d326365302d373030302d623964342d64346233373662353361346410011a230a0161110000000000a86740180120012802320f0d398ee33d15103ef83c1d0c98463b30013a0161422430316132616533342d326365302d373030312d393736392d6633633239303938373238614a13616e6f6e796d6f7573403132372e302e302e31520461636d655a0473686f706a290a036170701001180122080a03637075120131220f0a066d656d6f727912053132384d69320332476982010c08e8c9bad9061080d0b7c002880101
01a2ae34-2cf2-7000-b65a-73ecadf09843	a	\N	\N	old	placed	\\x0a2430316132616533342d326366322d373030302d623635612d37336563616466303938343310011a230a0161110000000000706840180120022802320f0d398e633e15e9a20b3d1d0c98c63b30013a0161422430316132616533342d326366322d373030312d383336622d3134653837316433303063384a13616e6f6e796d6f7573403132372e302e302e315a036f6c646a2c0a0361707010011801220b0a0363707512043130306d220f0a066d656d6f727912053132384d69320332476982010c08e8c9bad9061080a182c902880101
01a2ae34-2d28-7000-8464-a48683e25b29	a	\N	acme	wiki	placed	\\x0a2430316132616533342d326432382d373030302d383436342d61343836383365323562323910011a230a0161110000000000d06840180120022802320f0d398e633e15e9a20b3d1d0c98c63b30013a0161422430316132616533342d326432382d373030312d383236372d6237313662346530356433364a13616e6f6e796d6f7573403132372e302e302e31520461636d655a0477696b696a1c0a0477696b6910011801220b0a0363707512043130306d320130480182010c08e8c9bad906108094e2e202880101
01a2ae34-304c-7000-b032-e5f0d2f1d354	a	\N	late	wiki	placed	\\x0a2430316132616533342d333034632d373030302d623033322d65356630643266316433353410011a230a0161110000000000b86840180120032802320f0da54f7a3e15ca261b3d1d0c98463c30013a0161422430316132616533342d333034632d373030312d396335312d6162336266633363643163354a13616e6f6e796d6f7573403132372e302e302e3152046c6174655a0477696b696a1c0a0477696b6910011801220b0a0363707512043130306d320130480182010c08e9c9bad9061080a2a78502880101
01a2ae34-4989-7000-9ac7-320de82fd248	a	\N	\N	new	placed	\\x0a2430316132616533342d343938392d373030302d396163372d33323064653832666432343810011a230a0161110000000000586840180120032802320f0da54f7a3e15ca261b3d1d0c98463c30013a0161422430316132616533342d343938392d373030312d623737622d3966386334646131616561394a13616e6f6e796d6f7573403132372e302e302e315a036e65776a2c0a0361707010011801220b0a0363707512043130306d220f0a066d656d6f727912053132384d69320332476982010b08f0c9bad90610c0a8a504880101
01a2ae34-4c07-7000-b267-0c96dd98bcd4	a	\N	acme	wiki	placed	\\x0a2430316132616533342d346330372d373030302d623236372d30633936646439386263643410011a1a0a0161180120042802320f0d2ed8823e15abaa2a3d1d103e783c30013a0161422430316132616533342d326432382d373030312d383236372d6237313662346530356433364a13616e6f6e796d6f7573403132372e302e302e31520461636d655a0477696b696a1c0a0477696b6910011801220b0a0363707512043130306d320130480182010c08f0c9bad90610c0dfc1b402880103
\.


--
-- Data for Name: environments; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.environments (tenant, name, id, cluster, is_pending, record) FROM stdin;
late	wiki	01a2ae34-304c-7001-9c51-ab3bfc3cd1c5	a	f	{"key":{"tenant":"late","name":"wiki"},"id":"01a2ae34-304c-7001-9c51-ab3bfc3cd1c5","cluster":"a","namespace":"late-wiki-ae2e8e32","owner":"01a2ae34-304c-7001-9c51-ab3bfc3cd1c5","allocation":"01a2ae34-304c-7001-9c51-ab3bfc3cd1c5","preference":{"pool":"","region":"","selector":""},"state":"running","message":"","operation":"01a2ae34-304c-7002-9d0f-5cfb166a9aa2","revisions":[{"number":1,"operation":"01a2ae34-304c-7002-9d0f-5cfb166a9aa2","restores":null,"outcome":{"Ok":null},"create_time":1798218985564}],"kinds":[["apps/v1","Deployment"],["v1","Secret"]],"timeout":{"secs":300,"nanos":0},"create_time":1798218985548}
acme	wiki	01a2ae34-2d28-7001-8267-b716b4e05d36	a	f	{"key":{"tenant":"acme","name":"wiki"},"id":"01a2ae34-2d28-7001-8267-b716b4e05d36","cluster":"a","namespace":"acme-wiki-c2e1b069","owner":"01a2ae34-2d28-7001-8267-b716b4e05d36","allocation":"01a2ae34-2d28-7001-8267-b716b4e05d36","preference":{"pool":"","region":"","selector":""},"state":"running","message":"","operation":"01a2ae34-4b8c-7000-a710-d947712cabff","revisions":[{"number":1,"operation":"01a2ae34-2d28-7002-a057-2f79621c2c7f","restores":null,"outcome":{"Ok":null},"create_time":1798218984767},{"number":2,"operation":"01a2ae34-4b8c-7000-a710-d947712cabff","restores":1,"outcome":{"Ok":null},"create_time":1798218992539}],"kinds":[["apps/v1","Deployment"],["v1","Secret"]],"timeout":{"secs":300,"nanos":0},"create_time":1798218984744}
\.


--
-- Data for Name: grants; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.grants (allocation, cluster, namespace, is_abandoned, retry_time) FROM stdin;
\.


--
-- Data for Name: health_records; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.health_records (cluster_id, record_time, status, message, ready_nodes, total_nodes, version, probe_time, latency_micros, checks) FROM stdin;
01a2ae34-2943-7000-b01a-7d567c855331	1798218983965	healthy	2 of 2 nodes are ready	2	2	v1.34.3	1798218983807	123403	{"api_server":{"status":"healthy","reason":"/readyz passes"},"members":{"finding":{"status":"unsupported","reason":"the cluster shows no members"},"list":[]},"addons":[],"certificates":{"finding":{"status":"healthy","reason":"all that the API shows were read"},"list":[{"expire_time":1829751379000,"name":"apiserver","authority":"127.0.0.1-ca@1798218979","is_authority":false},{"expire_time":1829751379000,"name":"kubeconfig-ca/127.0.0.1-ca@1798218979","authority":"127.0.0.1-ca@1798218979","is_authority":true},{"expire_time":1829751379000,"name":"kubeconfig-ca/127.0.0.1@1798218979","authority":"127.0.0.1-ca@1798218979","is_authority":false},{"expire_time":2113578979000,"name":"client-ca","authority":"admin","is_authority":true}]},"token":"opaque"}
01a2ae34-2943-7000-b01a-7d567c855331	1798218985969	healthy	2 of 2 nodes are ready	2	2	v1.34.3	1798218984968	22186	{"api_server":{"status":"healthy","reason":"/readyz passes"},"members":{"finding":{"status":"unsupported","reason":"the cluster shows no members"},"list":[]},"addons":[{"addon":{"name":"registry","category":"bootstrap","required":false,"target":{"workload":{"kind":"deployment","namespace":"berth-build","name":"registry"}}},"finding":{"status":"healthy","reason":"the deployment berth-build/registry is available"}}],"certificates":{"finding":{"status":"healthy","reason":"all that the API shows were read"},"list":[{"expire_time":1829751379000,"name":"apiserver","authority":"127.0.0.1-ca@1798218979","is_authority":false},{"expire_time":1829751379000,"name":"kube-root-ca/127.0.0.1-ca@1798218979","authority":"127.0.0.1-ca@1798218979","is_authority":true},{"expire_time":1829751379000,"name":"kube-root-ca/127.0.0.1@1798218979","authority":"127.0.0.1-ca@1798218979","is_authority":false},{"expire_time":1829751379000,"name":"kubeconfig-ca/127.0.0.1-ca@1798218979","authority":"127.0.0.1-ca@1798218979","is_authority":true},{"expire_time":1829751379000,"name":"kubeconfig-ca/127.0.0.1@1798218979","authority":"127.0.0.1-ca@1798218979","is_authority":false},{"expire_time":2113578979000,"name":"client-ca","authority":"admin","is_authority":true}]},"token":"opaque"}
01a2ae34-2943-7000-b01a-7d567c855331	1798218991932	healthy	2 of 2 nodes are ready	2	2	v1.34.3	1798218991804	76623	{"api_server":{"status":"healthy","reason":"/readyz passes"},"members":{"finding":{"status":"unsupported","reason":"the cluster shows no members"},"list":[]},"addons":[{"addon":{"name":"registry","category":"bootstrap","required":false,"target":{"workload":{"kind":"deployment","namespace":"berth-build","name":"registry"}}},"finding":{"status":"healthy","reason":"the deployment berth-build/registry is available"}}],"certificates":{"finding":{"status":"healthy","reason":"all that the API shows were read"},"list":[{"expire_time":1829751379000,"name":"apiserver","authority":"127.0.0.1-ca@1798218979","is_authority":false},{"expire_time":1829751379000,"name":"kube-root-ca/127.0.0.1-ca@1798218979","authority":"127.0.0.1-ca@1798218979","is_authority":true},{"expire_time":1829751379000,"name":"kube-root-ca/127.0.0.1@1798218979","authority":"127.0.0.1-ca@1798218979","is_authority":false},{"expire_time":1829751379000,"name":"kubeconfig-ca/127.0.0.1-ca@1798218979","authority":"127.0.0.1-ca@1798218979","is_authority":true},{"expire_time":1829751379000,"name":"kubeconfig-ca/127.0.0.1@1798218979","authority":"127.0.0.1-ca@1798218979","is_authority":false},{"expire_time":2113578979000,"name":"client-ca","authority":"admin","is_authority":true}]},"token":"opaque"}
\.


--
-- Data for Name: leases; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.leases (name, holder, address, epoch, expire_time) FROM stdin;
ledger	c2d64db39b0029fa	127.0.0.1:31556	3	1798219002856
prober/c01f2a8e07093bfe	c01f2a8e07093bfe		6	1798219003299
\.


--
-- Data for Name: machine_records; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.machine_records (cluster_id, kind, revision, record) FROM stdin;
01a2ae34-2943-7000-b01a-7d567c855331	settings	1	{"clusterApi":null,"defaults":{"operatingSystem":"ubuntu","cloud":{"provider":"hetzner"}}}
\.


--
-- Data for Name: operations; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.operations (id, "position", lane, kind, cluster, tenant, subject, parent, state, is_cancel_requested, claims, lease_end, end_time, commission, progress) FROM stdin;
01a2ae34-2943-7001-9a5f-51e2ff39ee9e	68719476736	cluster/a	bootstrap	a	\N	default	\N	SUCCEEDED	f	1	1798218989598	1798218984599	{"id":"01a2ae34-2943-7001-9a5f-51e2ff39ee9e","task":{"kind":"bootstrap","cluster":"a","tenant":null,"subject":"default","lane":"cluster/a","input":"null"},"cluster_id":"01a2ae34-2943-7000-b01a-7d567c855331","origin":{"caller":"anonymous@127.0.0.1","trace_context":"","parent":null,"retry_of":null},"create_time":1798218983747}	{"steps":[{"name":"check","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218983793,"end_time":1798218984043},{"name":"build","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218984045,"end_time":1798218984119},{"name":"registry","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218984120,"end_time":1798218984420},{"name":"credentials","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218984422,"end_time":1798218984466},{"name":"prune","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218984469,"end_time":1798218984582},{"name":"report","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218984583,"end_time":1798218984597}],"warnings":[],"error":null,"start_time":1798218983786}
01a2ae34-32d5-7000-8d01-30afebbd8c7b	68719476751	tenant/late/	suspend-tenant	\N	late		\N	SUCCEEDED	f	1	1798218991725	1798218986727	{"id":"01a2ae34-32d5-7000-8d01-30afebbd8c7b","task":{"kind":"suspend-tenant","cluster":null,"tenant":"late","subject":"","lane":"tenant/late/","input":"null"},"cluster_id":null,"origin":{"caller":"anonymous@127.0.0.1","trace_context":"","parent":null,"retry_of":null},"create_time":1798218986197}	{"steps":[{"name":"start on each cluster","state":"succeeded","message":"","attempts":1,"result":"[[\\"a\\",\\"01a2ae34-32e5-7000-85df-3d85c099b6a0\\"]]","start_time":1798218986206,"end_time":1798218986216},{"name":"cluster a","state":"succeeded","message":"","attempts":1,"result":"1","start_time":1798218986219,"end_time":1798218986724}],"warnings":[],"error":null,"start_time":1798218986206}
01a2ae34-2d28-7002-a057-2f79621c2c7f	68719476741	tenant/acme/a	deploy-environment	a	acme	wiki	\N	SUCCEEDED	f	1	1798218990455	1798218985458	{"id":"01a2ae34-2d28-7002-a057-2f79621c2c7f","task":{"kind":"deploy-environment","cluster":"a","tenant":"acme","subject":"wiki","lane":"tenant/acme/a","input":"{\\"key\\":{\\"tenant\\":\\"acme\\",\\"name\\":\\"wiki\\"},\\"timeout\\":null,\\"pod_security\\":\\"baseline\\",\\"preference\\":{\\"pool\\":\\"\\",\\"region\\":\\"\\",\\"selector\\":\\"\\"},\\"restores\\":null,\\"allocation\\":\\"01a2ae34-2d28-7001-8267-b716b4e05d36\\",\\"warnings\\":[]}"},"cluster_id":"01a2ae34-2943-7000-b01a-7d567c855331","origin":{"caller":"anonymous@127.0.0.1","trace_context":"","parent":null,"retry_of":null},"create_time":1798218984744}	{"steps":[{"name":"allocate","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218984760,"end_time":1798218984762},{"name":"begin","state":"succeeded","message":"","attempts":1,"result":"{\\"key\\":{\\"tenant\\":\\"acme\\",\\"name\\":\\"wiki\\"},\\"id\\":\\"01a2ae34-2d28-7001-8267-b716b4e05d36\\",\\"cluster\\":\\"a\\",\\"namespace\\":\\"acme-wiki-c2e1b069\\",\\"owner\\":\\"01a2ae34-2d28-7001-8267-b716b4e05d36\\",\\"allocation\\":\\"01a2ae34-2d28-7001-8267-b716b4e05d36\\",\\"preference\\":{\\"pool\\":\\"\\",\\"region\\":\\"\\",\\"selector\\":\\"\\"},\\"state\\":\\"pending\\",\\"message\\":\\"\\",\\"operation\\":\\"01a2ae34-2d28-7002-a057-2f79621c2c7f\\",\\"revisions\\":[],\\"kinds\\":[],\\"timeout\\":{\\"secs\\":300,\\"nanos\\":0},\\"create_time\\":1798218984744}","start_time":1798218984765,"end_time":1798218984769},{"name":"namespace","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218984770,"end_time":1798218984838},{"name":"check","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218984840,"end_time":1798218984877},{"name":"room","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218984878,"end_time":1798218984912},{"name":"quota","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218984913,"end_time":1798218985051},{"name":"configuration","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218985054,"end_time":1798218985089},{"name":"stateful","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218985091,"end_time":1798218985113},{"name":"stateless","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218985117,"end_time":1798218985276},{"name":"routes","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218985278,"end_time":1798218985303},{"name":"verify","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218985304,"end_time":1798218985321},{"name":"prune","state":"succeeded","message":"","attempts":1,"result":"false","start_time":1798218985323,"end_time":1798218985441},{"name":"end","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218985445,"end_time":1798218985454}],"warnings":[],"error":null,"start_time":1798218984757}
01a2ae34-304c-7002-9d0f-5cfb166a9aa2	68719476745	tenant/late/a	deploy-environment	a	late	wiki	\N	SUCCEEDED	f	1	1798218991166	1798218986167	{"id":"01a2ae34-304c-7002-9d0f-5cfb166a9aa2","task":{"kind":"deploy-environment","cluster":"a","tenant":"late","subject":"wiki","lane":"tenant/late/a","input":"{\\"key\\":{\\"tenant\\":\\"late\\",\\"name\\":\\"wiki\\"},\\"timeout\\":null,\\"pod_security\\":\\"baseline\\",\\"preference\\":{\\"pool\\":\\"\\",\\"region\\":\\"\\",\\"selector\\":\\"\\"},\\"restores\\":null,\\"allocation\\":\\"01a2ae34-304c-7001-9c51-ab3bfc3cd1c5\\",\\"warnings\\":[]}"},"cluster_id":"01a2ae34-2943-7000-b01a-7d567c855331","origin":{"caller":"anonymous@127.0.0.1","trace_context":"","parent":null,"retry_of":null},"create_time":1798218985548}	{"steps":[{"name":"allocate","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218985559,"end_time":1798218985561},{"name":"begin","state":"succeeded","message":"","attempts":1,"result":"{\\"key\\":{\\"tenant\\":\\"late\\",\\"name\\":\\"wiki\\"},\\"id\\":\\"01a2ae34-304c-7001-9c51-ab3bfc3cd1c5\\",\\"cluster\\":\\"a\\",\\"namespace\\":\\"late-wiki-ae2e8e32\\",\\"owner\\":\\"01a2ae34-304c-7001-9c51-ab3bfc3cd1c5\\",\\"allocation\\":\\"01a2ae34-304c-7001-9c51-ab3bfc3cd1c5\\",\\"preference\\":{\\"pool\\":\\"\\",\\"region\\":\\"\\",\\"selector\\":\\"\\"},\\"state\\":\\"pending\\",\\"message\\":\\"\\",\\"operation\\":\\"01a2ae34-304c-7002-9d0f-5cfb166a9aa2\\",\\"revisions\\":[],\\"kinds\\":[],\\"timeout\\":{\\"secs\\":300,\\"nanos\\":0},\\"create_time\\":1798218985548}","start_time":1798218985562,"end_time":1798218985567},{"name":"namespace","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218985568,"end_time":1798218985637},{"name":"check","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218985639,"end_time":1798218985677},{"name":"room","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218985679,"end_time":1798218985710},{"name":"quota","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218985712,"end_time":1798218985857},{"name":"configuration","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218985859,"end_time":1798218985889},{"name":"stateful","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218985890,"end_time":1798218985910},{"name":"stateless","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218985911,"end_time":1798218986067},{"name":"routes","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218986068,"end_time":1798218986086},{"name":"verify","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218986087,"end_time":1798218986101},{"name":"prune","state":"succeeded","message":"","attempts":1,"result":"false","start_time":1798218986103,"end_time":1798218986157},{"name":"end","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218986161,"end_time":1798218986165}],"warnings":[],"error":null,"start_time":1798218985557}
01a2ae34-32e5-7000-85df-3d85c099b6a0	68719476753	tenant/late/a	suspend-namespaces	a	late		01a2ae34-32d5-7000-8d01-30afebbd8c7b	SUCCEEDED	f	1	1798218991391	1798218986392	{"id":"01a2ae34-32e5-7000-85df-3d85c099b6a0","task":{"kind":"suspend-namespaces","cluster":"a","tenant":"late","subject":"","lane":"tenant/late/a","input":"null"},"cluster_id":"01a2ae34-2943-7000-b01a-7d567c855331","origin":{"caller":"anonymous@127.0.0.1","trace_context":"","parent":"01a2ae34-32d5-7000-8d01-30afebbd8c7b","retry_of":null},"create_time":1798218986213}	{"steps":[{"name":"read the tenant","state":"succeeded","message":"","attempts":1,"result":"[\\"late\\",1,\\"late\\"]","start_time":1798218986220,"end_time":1798218986229},{"name":"find namespaces","state":"succeeded","message":"","attempts":1,"result":"[{\\"name\\":\\"late-wiki-ae2e8e32\\",\\"uid\\":\\"f2a1f884-4302-4941-ba71-7fd2e141ac3b\\"}]","start_time":1798218986230,"end_time":1798218986258},{"name":"set a quota of zero","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218986259,"end_time":1798218986287},{"name":"stop workloads","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218986289,"end_time":1798218986328},{"name":"delete pods","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218986330,"end_time":1798218986351},{"name":"disable the storage user","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218986352,"end_time":1798218986356},{"name":"check that no pod runs","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218986357,"end_time":1798218986381},{"name":"record the cluster's state","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218986383,"end_time":1798218986391}],"warnings":[],"error":null,"start_time":1798218986219}
01a2ae34-499f-7000-b3f4-9cd6af6e8ab6	137438953473	cluster/a	bootstrap	a	\N	default	\N	SUCCEEDED	f	1	1798218997440	1798218992441	{"id":"01a2ae34-499f-7000-b3f4-9cd6af6e8ab6","task":{"kind":"bootstrap","cluster":"a","tenant":null,"subject":"default","lane":"cluster/a","input":"null"},"cluster_id":"01a2ae34-2943-7000-b01a-7d567c855331","origin":{"caller":"anonymous@127.0.0.1","trace_context":"","parent":null,"retry_of":null},"create_time":1798218992031}	{"steps":[{"name":"check","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218992049,"end_time":1798218992126},{"name":"build","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218992127,"end_time":1798218992177},{"name":"registry","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218992179,"end_time":1798218992293},{"name":"credentials","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218992294,"end_time":1798218992330},{"name":"prune","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218992332,"end_time":1798218992427},{"name":"report","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218992429,"end_time":1798218992439}],"warnings":[],"error":null,"start_time":1798218992044}
01a2ae34-4b8c-7000-a710-d947712cabff	137438953474	tenant/acme/a	deploy-environment	a	acme	wiki	\N	SUCCEEDED	f	1	1798218997992	1798218992994	{"id":"01a2ae34-4b8c-7000-a710-d947712cabff","task":{"kind":"deploy-environment","cluster":"a","tenant":"acme","subject":"wiki","lane":"tenant/acme/a","input":"{\\"key\\":{\\"tenant\\":\\"acme\\",\\"name\\":\\"wiki\\"},\\"timeout\\":null,\\"pod_security\\":\\"baseline\\",\\"preference\\":{\\"pool\\":\\"\\",\\"region\\":\\"\\",\\"selector\\":\\"\\"},\\"restores\\":1,\\"allocation\\":null,\\"warnings\\":[]}"},"cluster_id":"01a2ae34-2943-7000-b01a-7d567c855331","origin":{"caller":"anonymous@127.0.0.1","trace_context":"","parent":null,"retry_of":null},"create_time":1798218992524}	{"steps":[{"name":"allocate","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218992533,"end_time":1798218992535},{"name":"begin","state":"succeeded","message":"","attempts":1,"result":"{\\"key\\":{\\"tenant\\":\\"acme\\",\\"name\\":\\"wiki\\"},\\"id\\":\\"01a2ae34-2d28-7001-8267-b716b4e05d36\\",\\"cluster\\":\\"a\\",\\"namespace\\":\\"acme-wiki-c2e1b069\\",\\"owner\\":\\"01a2ae34-2d28-7001-8267-b716b4e05d36\\",\\"allocation\\":\\"01a2ae34-2d28-7001-8267-b716b4e05d36\\",\\"preference\\":{\\"pool\\":\\"\\",\\"region\\":\\"\\",\\"selector\\":\\"\\"},\\"state\\":\\"running\\",\\"message\\":\\"\\",\\"operation\\":\\"01a2ae34-2d28-7002-a057-2f79621c2c7f\\",\\"revisions\\":[{\\"number\\":1,\\"operation\\":\\"01a2ae34-2d28-7002-a057-2f79621c2c7f\\",\\"restores\\":null,\\"outcome\\":{\\"Ok\\":null},\\"create_time\\":1798218984767}],\\"kinds\\":[[\\"apps/v1\\",\\"Deployment\\"],[\\"v1\\",\\"Secret\\"]],\\"timeout\\":{\\"secs\\":300,\\"nanos\\":0},\\"create_time\\":1798218984744}","start_time":1798218992537,"end_time":1798218992541},{"name":"namespace","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218992542,"end_time":1798218992584},{"name":"check","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218992586,"end_time":1798218992624},{"name":"room","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218992625,"end_time":1798218992655},{"name":"quota","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218992656,"end_time":1798218992791},{"name":"configuration","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218992793,"end_time":1798218992827},{"name":"stateful","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218992829,"end_time":1798218992849},{"name":"stateless","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218992851,"end_time":1798218992888},{"name":"routes","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218992890,"end_time":1798218992908},{"name":"verify","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218992910,"end_time":1798218992923},{"name":"prune","state":"succeeded","message":"","attempts":1,"result":"false","start_time":1798218992925,"end_time":1798218992983},{"name":"end","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798218992985,"end_time":1798218992990}],"warnings":[],"error":null,"start_time":1798218992530}
\.


--
-- Data for Name: pools; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.pools (name, record) FROM stdin;
prod	{"name":"prod","settings":{"description":"","clusters":["a"],"strategy":"round_robin","priority":null,"is_default":false,"disabled":false,"admission_threshold":null,"min_ready_fraction":null},"revision":1,"create_time":1798218984633,"update_time":1798218984633}
\.


--
-- Data for Name: receipts; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.receipts (method, request_id, digest, reply, create_time) FROM stdin;
RegisterCluster	cli-040e9f682de80cf128a373992a94e550	976091958060145689	\\x0a01612801320c0a04746965721204676f6c64380140014a1e0801121a6e6f2070726f62657220686173207265706f72746564207965745a1768747470733a2f2f3132372e302e302e313a3235333731780282010d31613261653334323934332d328a010c08e7c9bad90610c0a199e40292010c08e7c9bad90610c0a199e402a2013a0a0362696712080a03637075120131120d0a066d656d6f72791203314769120b0a04706f647312033131301a0b0a04706f6f6c12036269673001aa01200a09626f6f7473747261701213697420686173206e6f742066696e6973686564b2012f0a0764656661756c74122430316132616533342d323934332d373030312d396135662d353165326666333965653965	1798218983747
CreatePool	cli-8ae639649453ebc7413f9c29633bccea	-1974348675663855957	\\x0a430a0470726f641201611804520b0a0161380140014a0208025a0d31613261653334326362392d31620c08e8c9bad90610c0a0ebad026a0c08e8c9bad90610c0a0ebad02	1798218984633
ReleaseAllocation	cli-8bd67ed14f7d8a63581336f67f5416b6	-409527174496222296	\\x0ae0010a2430316132616533342d326366322d373030312d383336622d31346538373164333030633812016122036f6c6430033a3c0a1462657274682e6465762f616c6c6f636174696f6e122430316132616533342d326366322d373030312d383336622d313465383731643330306338522c0a0361707010011801220b0a0363707512043130306d220f0a066d656d6f727912053132384d693203324769722430316132616533342d326366322d373030302d623635612d37336563616466303938343392010c08e8c9bad9061080a182c9029a010c08e8c9bad9061080f2ccd102	1798218984708
UpdateTenant	cli-1c3702ab846f8fccfeb1c5b7ab105ff7	6746475995205006589	\\x0a680a0461636d6512120a0c6170706c69636174696f6e731202313012090a03637075120231361a110a0c6170706c69636174696f6e731201311a080a036370751201311a0f0a066d656d6f727912053132384d691a0e0a0773746f72616765120332476928014a0131	1798218984726
DeployEnvironment	cli-5c41df391b1564c5528f3601fa4a9f12	-630580244965259936	\\x0a6e0a2430316132616533342d326432382d373030322d613035372d326637393632316332633766100122126465706c6f792d656e7669726f6e6d656e742a0161320461636d653a0477696b695a13616e6f6e796d6f7573403132372e302e302e31720c08e8c9bad906108094e2e202	1798218984744
DeployEnvironment	cli-e567480a1e9e5f1bf61ab7bfc0db8d48	-5249971971299810397	\\x0a6e0a2430316132616533342d333034632d373030322d396430662d356366623136366139616132100122126465706c6f792d656e7669726f6e6d656e742a016132046c6174653a0477696b695a13616e6f6e796d6f7573403132372e302e302e31720c08e9c9bad9061080a2a78502	1798218985548
SuspendTenant	cli-bfb751d290df86daa0be4cfb0108bafb	2700905199668559681	\\x0a600a2430316132616533342d333264352d373030302d386430312d3330616665626264386337621001220e73757370656e642d74656e616e7432046c6174655a13616e6f6e796d6f7573403132372e302e302e31720b08eac9bad90610c0f6f75d12300a046c6174651a110a0c6170706c69636174696f6e73120131280230013a0161420b08eac9bad90610c0f6f75d4a0130	1798218986197
StartOperation	01a2ae34-32d5-7000-8d01-30afebbd8c7b/ca978112ca1bbdcafac231b3	3081180802319745701	\\x0a2430316132616533342d333265352d373030302d383564662d3364383563303939623661301001221273757370656e642d6e616d657370616365732a016132046c6174655a13616e6f6e796d6f7573403132372e302e302e31622430316132616533342d333264352d373030302d386430312d333061666562626438633762720b08eac9bad90610c0bec865	1798218986213
PatchMachineSettings	cli-0303b85790e506e9c81570fa62e3ad73	-4329107888941068803	\\x0a180a01611a130a067562756e747522090a076865747a6e6572	1798218986857
BootstrapCluster	cli-f90d060ef2d85a10dc9f0b9281721ee9	760652023073524541	\\x0a2430316132616533342d343939662d373030302d623366342d39636436616636653861623610012209626f6f7473747261702a01613a0764656661756c745a13616e6f6e796d6f7573403132372e302e302e31720b08f0c9bad90610c08be40e	1798218992031
RestoreEnvironment	cli-5769f3fc9534541e768dbada7e85e6f2	6319773502490278524	\\x0a2430316132616533342d346238632d373030302d613731302d643934373731326361626666100122126465706c6f792d656e7669726f6e6d656e742a0161320461636d653a0477696b695a13616e6f6e796d6f7573403132372e302e302e31720c08f0c9bad9061080b6eef901	1798218992524
ResizeAllocation	01a2ae34-4b8c-7000-a710-d947712cabff/8ea58dd0271ef938a7ae1207	1532909572048724527	\\x0ade010a2430316132616533342d326432382d373030312d383236372d623731366234653035643336120161220477696b692a0461636d6530023a3c0a1462657274682e6465762f616c6c6f636174696f6e122430316132616533342d326432382d373030312d383236372d6237313662346530356433364a1261636d652d77696b692d6332653162303639521c0a0477696b6910011801220b0a0363707512043130306d32013048015801722430316132616533342d326432382d373030302d383436342d61343836383365323562323992010c08e8c9bad906108094e2e20212c0010a2430316132616533342d346330372d373030302d623236372d30633936646439386263643410011a1a0a0161180120042802320f0d2ed8823e15abaa2a3d1d103e783c30013a0161422430316132616533342d326432382d373030312d383236372d6237313662346530356433364a13616e6f6e796d6f7573403132372e302e302e31520461636d655a0477696b696a1c0a0477696b6910011801220b0a0363707512043130306d320130480182010c08f0c9bad90610c0dfc1b402880103	1798218992647
UpdateCluster	cli-b944507e1cf46ea00a3a67fb92fd81c9	-8345166745223856159	\\x0a01612801320c0a04746965721204676f6c6440034a1d080112196e6f742070726f626564207768696c6520494e4143544956455a1768747470733a2f2f3132372e302e302e313a3235333731620470726f646804780382010d31613261653334323934332d338a010c08e7c9bad90610c0a199e40292010b08f1c9bad9061080868252a2013a0a0362696712080a03637075120131120d0a066d656d6f72791203314769120b0a04706f647312033131301a0b0a04706f6f6c12036269673001b2012f0a0764656661756c74122430316132616533342d343939662d373030302d623366342d396364366166366538616236ba01a2010a2b72656769737472792e62657274682d6275696c642e7376632e636c75737465722e6c6f63616c3a35303030122062657274682d6275696c642f72656769737472792d63726564656e7469616c7322514e6f6465732063616e6e6f742070756c6c2066726f6d2074686520726567697374727920756e74696c20612070726f66696c65207475726e73206f6e20746865207265676973747279206d6972726f722e	1798218993172
\.


--
-- Data for Name: restraints; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.restraints (cluster, subject, cause, is_complete) FROM stdin;
02d60513-ace7-47da-ba50-da4ebdc1e537	{"namespace":["late-wiki-ae2e8e32","f2a1f884-4302-4941-ba71-7fd2e141ac3b"]}	{"tenant":"late"}	f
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
m001_ledger	1798218979
m002_indexes	1798218979
m003_operations	1798218979
m004_checks	1798218979
m005_environments	1798218979
m006_tenants	1798218979
m007_machines	1798218979
m008_access	1798218979
\.


--
-- Data for Name: secrets; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.secrets (owner, purpose, key_id, sealed) FROM stdin;
01a2ae34-2943-7000-b01a-7d567c855331	kubeconfig	49d2b9d5	\\x0aa7b78e15ea2694804a939336bc56d1487e9d156f9c8d7598bcd6c836448e3223e47adf74e8541715c3d41ff71c21dff1ed12dbfa98a97b055db56ad0c73d29d3466123d94c82365d40bf265b3e2971b7b795f187c7ee44a46bda36b1b58be1ac1eab8faf32bd72f9242dd0e83881abfdcda1348a8d5e7c2e21fcd4a53a2eee63b4454d1811e71eb8180e9c59460ddea30371f1c6fb9913f8b64f2c78ebc9e2cfb63b9867116210de2ba7e418655b11e0698a9276f83df3eee293947e966b5a4b4ca8284e1cfe9dfbfb29e65473a37d89ca452bb87a34cd507ddabb624cf9300c2c1a6dee46e539a1c0f157ab7e7f8c453ce53e828010750609fb508393f21583db41a827ca5282f8d7efacc702c45ed96be7297c3323df358010bee85d22ebe2542e503482bdf57eece14901188e8bf64f90526adf4aeaa0f8055e8731b6825e0c82aae01c5db3d4a74a28fcaa7993ffe55a4d38259671d0191b05721f2bd674a41fcb1830e1f4b8953bfd14bce211d4b880636778d8c29f8e469435a8c8454e49c2b32eac9913dd406da0073483502835d40c6aedc733d4d46049a02d9399690aab4326f6bfff8dba27b382449618508663c6a0342615cf530da0e8d7fac2b4791e8bbdaf440d9a64be326e98483f577e9ca6a97cc7e466790dff6eb3a2a8d14110c1fb0f672a92b715cc9c217f7b43672003b84a7e069fa16bac9abd2a65fe5b7b58d71e61df65b0fc5a8046fbef347e934d9789ddb657b990b60ac6fdf5afc5716e72b115f28aab0f19f8d0589dd5ca5bf44bb76fce790b3c4b6490ae59bc0e2a31df66663b19412453a7542eb3e66fdc121b325b331f31a31d2d3082fb1607b35e044b93e8308ec867183c02ee7a3ca66d48ad1071d2dfb55aec4509450ca20f08173ddbf02437d7f7876d6a5db9a3e6f769b7ce70a7fbc7bf03e35f42c4d8b5c830715728a725976ac88f01e2b96e90b31eb1c3e0f7c7840b9e420a642b3216cd79cbf65d6280704ed4233f36982321c2f0de2388b233caf42e6d6ffc1be26bc6c14dc990dddc7171c2370628e6e23a04431cd5e286b31996c8b63c9e1275065d534b341888308e2a73dd56e589dfece00f1559da63e8a7a25ef11ae2490e151b3f12cf518deb8334be876978086eacc789d558edb7deed925e4d6fc779466a699f92261384291be0fdd0760da70c4b5da330bee8648973852ea5c3e4a9f24f68fcf5634c0bad320bdfd0d20f7dae985d527f9f017208d4838dabb4dab66f6c551df3d5a219465c58da6bc27296d16c91cc60815f6bcfc4c3308143bcf775ce734e310739410cc1263c159270bf9c61e0b144a0ab0af07c277153ae579190fd2ea036133b93cbf875469493b41072fdb20a218dd127814240955d05e0bac99bdf67bf0437621392ed2eef53272e534d2281e9270c07906161fe3d2681cdb2912714e572e03159b90b40698357b1fce7a48641e3c768bcf00681a31657fdc07aa885c33f768edaaec0fb8ce859139329154b4ad2bbdf28dc491ea3a4aed6667712084d28d09a9abc08d7ca78f706744113fbd1665ed916aba85b57f5f2bf4dd76b96cd71b366547c1df53a134e96ee9b52ab878a88c85a1985a6b84b383bf00096ea5b40acb0160fa22ef60a993ca30c5d39bf17874e2af371b670ba9b9b4f199097dd2b1a26066eca3d7c2b0c590318d18293f572ce5bb9d48e6f9d56923d485bcefc6c7f3c63cc8206c32a6f3f792f6dc47fb5c95c6e47689d20ef105b2d135e0a5550c8298c444085330ed2ee7a07c8d6cff08737c156e6f5d49d7fa4625c9f7dfdc8eb4630779e42f5167de6ac92f19e013d187390adf35691ea51322d67232bd1b85da8cddcf47887cba33b0f5aa7a676b96a8d2c1f16ed980690ca2b8bdff78845eafc2b6e35f2f70e1edf59d5bfe83b79ff8a500fcaa1bc9ff80e5f43aa5013e18feb4f9f6652c721dd68088da4058eae3b231d3bf18e31d7fec84c2cb69c3df84d8dd232bad4249aad5a1b976d2f1a682b40815274e629834ee9596f3524e05afc5e3ee95b16e07ce5396944ff6fbfd94f6132adf8968e8630928601f2650f4b1416ebec6d4834d7008564dff1df7b443e7079361476dde284c15b8727f8954ec09ce295468e576a8278f1b77bc87d0936dfbdbd0532f2c500b1a4f34488877584423b0339374bd220926d6ddbf9cd3d2dccffa73a59dab467cf71663055f49a378f4f6d9c749948467b939da84e849b4e7360052f1ecba4be20e858eafc732d2bc0e156d02355a0416b53e6cb4d876fc702c0b62fca502a7e2d8e64674e51adfb4df7e813fe42671edeb99378803ec3d335d9daa8a4ccf54bfd924b2b19dceca1a7d4b6878ef8e3d9bdf2c138f3b02f95065f9fedf785c08108a1f8b9bc19fd58063f687572903e2d6648856f753f04b3524a665a4a867068ac21c8fbd33476f40b0c0c87bad9a1d0009e720a1546604def5195ae8313691567a7d66308149fb2d07b9b6aab9bbbec80517e2a7a20bc6399a86908932aca5be6dcb7415fb6ab466d1c3afd55fc00c9fd13a57b4acee2117dcfc236e04ccc23701ceb4395a3748365f864a17b8f0f44f10ec2f190c884f0d90ecb1998a9dabfefb641800f426036119c2dd45f618117625304bd24c7edc4b450d273fa3265573985849674c35c4fd147d32feaa2d1f63378ef98897bac5a34fa0fb40314279a8087b1daa42f3450d7698ef1b26e9d07d62603dc61fa242e35c882d473dea6fb4e92ff7f8f4bac16f38e7be1585fd8d3afe88055884fef38d57b96865b3c32a824e65faa0e897cebc72d898559f2142af0fecf87947eaf344eba586d231e7422dc44c31558aca54e0d0e27df4fcbf25b99ad0fe6e3cb43804da78d7da1f5d1e7e9a6b1c7e96cb2750f8e5a5ac034e8d753fa6b325b00794475f1a85e64c12bfbcb7523f74ede4b9d5089a3b6b7d60a35b15746ac82d92daf9ee4717dc6b98d342254ce0eb8f57c3b0f3a4d58445ac6978541df5477b61385c2bb5bf7ecc15daa1c84b4d465d6950dd33572778a06e3dde576b8a6549457ba8a89452650c1b538aeac6dcb86cdef21070628013c136cda134b96bf6ffa38f25a95e10cfcb08c84d98569cc2fef1576ac405b4ca574ab687e088882017d48282f8895e645bb07caf1bcc8f32671555cc69eab054ac22c244f7f85fe9acd323545b73ec7f9eca6c03d1c06bfe168af291d03b684265146f7f2a2613819a103d46590b992e2c83d6226164ceb679b8da57f2a6997fdb0c9d8d9193ffdfd6967c3e0f3d9707c6556bed3c93d88f0bb51b28b12b1b0f32a21af166a4ac87146012c35224834155e441a77ad05deb8caeaabfab4855ca811408dbd67534975d9dd03c13cb17efa2c7074a9af49e44ad2f401a1eea3c2c1ab222a5bad8b5664205ee5f9fb97b1389862518744757dcb62f2388e0c99092aef9e3a4d8336b7cbb35346240dcd5a008c21d1a1385b05d675fa162f2abd86c68ce210d5fd39a5b377e11e06bc7e05b9f49b8884c7456a8e7bbe833cdb2ffaaeb5e2080bf0d306d7adf91b283e719f463b40610092ea29d6ee36b6a9c35c33501c6a2a6540f539ca00aa81b735fdd7b525ce38f49b6e107c0767ebc58768cab20e80d8f0f1d0e7294b7a9494c8ecd7787d5772fc6cabb90f30c0d4693c39145f07771424edfc961b5580246a718b0d62880bdf1b8f1c0eb4b1f99134c4436176f976369f2c2a27dda9914e92b66cb10c8246a99bf2241e194f4a731c5733d2a2625aa2f73fba0d3a5156d1da480c14d4b2c1c1f1835b91d89feceded7b29ee32f62fca86455cf49e81bc1279816df9494b6d164c995b19aa41305ee2335b7b67001f95052c91cb94e17d21d7479bafa481ca79562de679c7fd87b7734d0744fa8ed1e1081964cd8259676289fb5dfc7517406754f4a465ae44c184b0e7e63440e182c31a6cf95101e71f8eabb6a29a7d725a54120dae35167590e720bf8985d7b78370eab5f94c08c17f8fec197e0c84ac629a36c05fc18f7f19fb59307374be409c7051db20d6bd0f40938b2ef20ff498ccfb9d394a643e43c616b959d4b8273706341dabc0db233f64b9d25c81e4266ccd47474e2bef52434d398f39f3c271b71adb0aab4023aa34b59f7c38080daac1ddf12737cc1a382ddeecc8707619f1bac838b03823efa5ac97029eca589c0a9cbcb6044fd80202f906803cfbc16dc5ebe1883865bac915a260dad3523bf7589e0a3b2f94ca3854e4ffb1a2a3f34ca90aec428253f70a776918d22f85587db49f60acd73557da2dd5da7df83860a9a34929659f5fe5ce229d2848c1e22c58bf9c9422ecf5ffc8c8c78da6658a856fa432dd1bf50efac25bc573cb58e055af88f8fbf3daa903bbfbd25afa56bd29ac84497103800fbfce068d91cfb59b1852a630b8952a56a61936d302c6d152ac1ba724ff4d9ee96fc83c2381ec467296d1f3deae734459ba767f9f51fa5241ab4200ceea3a4c9203cd4c7cfb01cf4406bc9cdedb0d113ef89a93e9d8c8e5ae3226aeac7f815e316e0b95abd3d6612ffeb93505b74fa957105b27614b3fd4edfcb06deba9d3693aeb5834ce08951dabf75edd577a8aac805bab28e759770a61341302ac2dfbe9ff8c8987da558e4865f92b98ab9011bb9d5e4fcb79e6c420dc1b1d251bc7ebd09e42061b902af05fe9b69d723178f4b8ec36d5e922048353c714fee736475281889317eb87e4b4b8fd7805daabaa57c4276978c98a03f29369b3ba11d1af2185c56203f6ff1a3dccbd31ef9e2270035d812ed10de1445a6ce220247cd64b47324407647b911a5af8513fd312fc2939f816b0a95c0c2d2d8aa3a3b92a672bf81ee398fad259a6369bea180ca2f4c8c8eef5fae3fc0d94bb63f0c3080bfb9868fd2cf9958013b19028c975bc072191a1916217381c692bb3a67ebab75da8be5fb5337cf3bcca206fb776df36180bfba82407ca26f748baec0c6dafa709ab0201d22719ceb1edcc0e0f16d143d34e6bf895323bd265ed257e822d7ec1925a7d968e93d228126e1de40afefee1b2f6f611936096ae8b36bb8334c267bafd0ac7f82f0adf6b3d02cf20fc87dc8d69f73a3dfca97159f33baf41b35af2a1c2089338531188ffebf6f7c6860c0bbbb9ed5e06c1d8d98d6c13f022e1af56ece0b2f77ea541c153161b6b75c02f8d5dec57079a198e01aa8bda24f6be3f3d43d1649e
01a2ae34-2943-7000-b01a-7d567c855331	registry password	49d2b9d5	\\xac6e5ff75d81aa543ee5512b224fdc66fe6d7ea73ac9d7d3043a188ec2b56b4a1beeff61c34a5680314b11685147b87c90bda1d6ea3afca7970b7350ff7bbe39669f0ed1dcea57c25d295c8d7c010bbb09185a259f5d5be4
01a2ae34-2d28-7001-8267-b716b4e05d36	manifests 1	49d2b9d5	\\xde2719673d55591cb7f9948bf5b480c0a8cf3837b1f98ef4dd36fb3af0624f335e24acb6ddfb8b9d6c24fb72fbbc346e5152360f399486733b7675e6b7d75aae10778690bfcf3c1bb5aa3c649af93c0b5b8d6303b4bc6d3e91433732f21df725ea8398f7804f7982a2ad814019a23492103e0edea89c2ad90376a3f4bb23430078d77eea7a6233b497c2390d4b7ec809ab80681c50565bf5a54fe1f39135ca89e96fa9c95720284fea7aba6dd6d45b2324a90c8c83d3990576e7b7ebb19f48bee25ec73363a5335d8d23a1aa647c00ea0feefe931a2eaef686bc3a9f2c5729d9e7ae0475305fc89703acf06c2f2d2f0206c7b148d70d56265a60416808f8dd273690a7592b4522514bcb38e37469a28077fd2187cc1d1b0d97166c7573f1c66885807dd8876251a3a7a89708214ccb60d74af569431321dedd6a73c8b71b89ea6a53e893f64da37539b598fb8a8d89fa0d687b4142e75ab558d1ea98f1e51f6dec7f7cc0fd0887ee8071daa0dcee3d43f1765986604c
01a2ae34-304c-7001-9c51-ab3bfc3cd1c5	manifests 1	49d2b9d5	\\xbde60a9476ea96eba8e6c3d8abf84775242f653ae18d635b20502ad518abfea1c1a172f2580cbbc14cffe1577b8eb41c27a8361092e2f780cc519370fe49b4821e6645cef238b4864813eff63baf24ff7d316ff36140b10f198317ee0ef755b73f76460f7ddcd00c308855b7d51d4c090ad165aed98482af96cd6d86c477850d61637f5c3df04a876d51414ffa737a0b28a0ae8a679e8f4250400b525a7b4276987719b91756cb8fadd553246abbfbe31b01a9c31d0f66d443611f73f1db38b6811ce7e08034d7b94ecb740797beae4b5aeef424d3abcdcbdb619d657a45e7a6e24366a88ea6f9f17d50a11c1355a0086f97dff445367b0cf917d5408f36fb796abf9e6712e3eac35178cbbbda6f5a0a2c924891a738c458ae4804443ae6df7bf52e33a01d063e94d92e16c59069832f8ad2a6ce66dfeb1d840db2fe7b4ea09496a2a3efc39587a176bddccea6e99820a0846f54a480dbdbb6472076b9146f99c5c9a5377c701038be02a79376b18c5fd337c06639fc
f4eb1d68-16c1-6f4e-f050-ac2ba78f587d	9d98167a-10dd-4951-9640-30ddb677d11a	49d2b9d5	\\xee61fdc3031e79e5994c78bebe8ec60cdf65cdfedddb9e642c98506b8439eb4f43a32f949eba53f702e82462d2ce2a97d3687e8ef9e9ec885cbcab47952e7fe03dc80ff5c3fc25f1338e154e025681cc7f3fd0a50b48e55734960c5ec6aebf0b7ddfa21a4e1ff8b88411d9375b6a31ea941bfc8b7df2f811536b38aef1e237b25433d862a37d448ee3f82e34cc6a812fcd8515a97db6037468657856948f74b02ae6ed6048de8846cdfe8bd576abcf7371bda0394be25865aba26f6020
01a2ae34-2d28-7001-8267-b716b4e05d36	manifests 2	49d2b9d5	\\xdd7538d420e601335f476ade083221e2c31f9509f947bd04723f0115c5b067126ce05fcf1f75af6d1904053d1604ed34cca38d43c368475cd68b34e9d878dcb66d1217c51db6aae19ebc41461260bc863a2733d00c96fe58e66acd98a10bdf955dcf626f9474289ff23e46e7cdfe286f49d7a109696fe061e62f2609da58adb99d5be76bc6ac8e502b8098803dc00c3cc868143d959ab8d5f1cf0e581d595347dc792d4939210890c4d387a84fd2017a30e084a78029e041ff924a1b8db6cd0fdd278219f0a577f1dfb139d06ff556a377ecfe8a2e6ca163dfd2628e7bf3dcf6bdfc9b76fa9e2e3d1af8d71304f42aa75a5b238957a94fd0478b53a47b7a469151cb4cf0f5c75068b362ae86a6e15865779ded151e6700496bf4ebd65afbcb59fab18b9be3440bd6f24bc41d0d31e1750a19c02eec1e2f5f96e4dbe4ad4034171bc30541deadfd433bbf4151428dbdd0b4654dfd02ec9ca65583fa9f342b2de0a86f131f7072371785cb2cb7ddb6ad1beb3d8e18bbcd
\.


--
-- Data for Name: tenants; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.tenants (name, record) FROM stdin;
acme	{"name":"acme","quota":{"applications":10,"cpu":16000},"storage_user":null,"is_suspended":false,"is_forced":false,"generation":0,"lagging":[],"suspend_time":null,"revision":1}
late	{"name":"late","quota":{},"storage_user":null,"is_suspended":true,"is_forced":false,"generation":1,"lagging":[],"suspend_time":1798218986197,"revision":0}
\.


--
-- Data for Name: tokens; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.tokens (id, name, credential, request_id, digest, revoke_time, revoke_request_id, writes, body) FROM stdin;
01a2ae34-3580-70e5-a19d-064052073007	ci	sha256:1af2dcf9163e0e5134e86fbd3e204a0a1f733690d01bbffaf540aac7261a77d1	cli-038857d2f63c6cbae20e7f72c95f2269	-1018287889395029481	\N	\N	1	\\x0a02636910021a0461636d65322430316132616533342d333538302d373065352d613139642d3036343035323037333030373a13616e6f6e796d6f7573403132372e302e302e31420c08eac9bad9061080f8cea303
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
-- Name: allocations_application; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX allocations_application ON public.allocations USING btree (application, id) WHERE (application IS NOT NULL);


--
-- Name: allocations_cluster; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX allocations_cluster ON public.allocations USING btree (cluster, id);


--
-- Name: allocations_ended; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX allocations_ended ON public.allocations USING btree (idle_since, id) WHERE (state = ANY (ARRAY['RELEASED'::text, 'FAILED'::text, 'EXPIRED'::text]));


--
-- Name: allocations_pool; Type: INDEX; Schema: public; Owner: berth
--

CREATE INDEX allocations_pool ON public.allocations USING btree (pool, id) WHERE (pool IS NOT NULL);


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

\unrestrict gbeBX54AwEXiTimYCuoQA92O5MTxf6qBeiAQ9uFSFxZmGHZsvYICjUKAb8BWZm1

