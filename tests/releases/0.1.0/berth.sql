--
-- PostgreSQL database dump
--

\restrict iJq6kpnVcg26DptK04bfw8kOotp48r7hHWaBwYnHed1XE31AqxGrjbsbw4xDDiM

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
    cluster text NOT NULL,
    pool text,
    tenant text,
    application text,
    state text NOT NULL,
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
    cluster text,
    pool text,
    tenant text,
    application text,
    outcome text NOT NULL,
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
01a2acb5-c943-7001-b8b1-ec04ef395dad	a	\N	\N	\N	RESERVED	\N	{"id":"01a2acb5-c943-7001-b8b1-ec04ef395dad","cluster":"a","state":"RESERVED","workload":{"demand":[{"name":"app","kind":"app","replicas":1,"requests":{"cpu":1000,"memory":1073741824,"pods":1},"storage":2147483648}],"hold_ttl":900000},"hold":{"expire_time":1798194824419,"spots":[{"node-2":1}]},"observed_replicas":0,"decision":"01a2acb5-c943-7000-af7a-b7f68ec43fdc","request":{"id":"before-the-backup","digest":3489323675912785964},"create_time":1798193924419}	68719476737
01a2acb5-ca13-7001-8790-f437ccbcaaa3	a	\N	acme	shop	RESERVED	\N	{"id":"01a2acb5-ca13-7001-8790-f437ccbcaaa3","cluster":"a","state":"RESERVED","workload":{"demand":[{"name":"app","kind":"app","replicas":1,"requests":{"cpu":1000,"memory":134217728,"pods":1},"storage":2147483648}],"tenant":"acme","application":"shop","hold_ttl":900000},"hold":{"expire_time":1798194824627,"spots":[{"node-1":1}]},"observed_replicas":0,"decision":"01a2acb5-ca13-7000-a75c-8f27643f4a6a","request":{"id":"cli-d910aec266cec72fcb7f21f3a20b648e","digest":6019066015943132803},"create_time":1798193924627}	68719476738
01a2acb5-cac1-7001-b273-cd8617a9f489	a	\N	\N	old	RELEASED	1798193924892	{"id":"01a2acb5-cac1-7001-b273-cd8617a9f489","cluster":"a","state":"RELEASED","workload":{"demand":[{"name":"app","kind":"app","replicas":1,"requests":{"cpu":100,"memory":134217728,"pods":1},"storage":2147483648}],"application":"old","hold_ttl":900000},"observed_replicas":0,"decision":"01a2acb5-cac1-7000-8845-237f4aafdba8","request":{"id":"cli-9673b073db76e0cce1941d1fafb3c459","digest":5498645300731394876},"create_time":1798193924801,"end_time":1798193924892}	68719476740
01a2acb5-d8c7-7001-a061-841ef03cce82	a	\N	late	wiki	PAUSED	\N	{"id":"01a2acb5-d8c7-7001-a061-841ef03cce82","cluster":"a","state":"PAUSED","suspended_from":"ACTIVE","workload":{"demand":[{"name":"wiki","kind":"app","replicas":1,"requests":{"cpu":100,"memory":0,"pods":1},"storage":0,"surge":1,"pod_labels":{"app":"wiki"},"template":4546892448097385405}],"tenant":"late","application":"wiki","pods":{"namespace":"late-wiki-ae2e8e32"},"hold_ttl":900000},"observed_replicas":0,"decision":"01a2acb5-d8c7-7000-b475-785dfd134125","create_time":1798193928391}	68719476756
01a2acb6-0607-7001-b73e-b865088d3c9b	a	\N	\N	new	RESERVED	\N	{"id":"01a2acb6-0607-7001-b73e-b865088d3c9b","cluster":"a","state":"RESERVED","workload":{"demand":[{"name":"app","kind":"app","replicas":1,"requests":{"cpu":100,"memory":134217728,"pods":1},"storage":2147483648}],"application":"new","hold_ttl":900000},"hold":{"expire_time":1798194839975,"spots":[{"node-1":1}]},"observed_replicas":0,"decision":"01a2acb6-0607-7000-8f28-3aac0f8c1f42","request":{"id":"cli-3635dc2726a901854ae03301d27c36af","digest":8947675269503666301},"create_time":1798193939975}	137438953472
01a2acb5-cbcc-7001-a32f-99ccd20ca4df	a	\N	acme	wiki	ACTIVE	\N	{"id":"01a2acb5-cbcc-7001-a32f-99ccd20ca4df","cluster":"a","state":"ACTIVE","workload":{"demand":[{"name":"wiki","kind":"app","replicas":1,"requests":{"cpu":100,"memory":0,"pods":1},"storage":0,"surge":1,"pod_labels":{"app":"wiki"},"template":4546892448097385405}],"tenant":"acme","application":"wiki","pods":{"namespace":"acme-wiki-c2e1b069"},"hold_ttl":900000},"observed_replicas":1,"decision":"01a2acb5-cbcc-7000-9cae-70e878ecf316","create_time":1798193925068}	137438953475
\.


--
-- Data for Name: assignments; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.assignments (cluster_id, prober, epoch) FROM stdin;
01a2acb5-b841-7000-a2d3-103bd37ce87e	3a5b55317d077991	2
\.


--
-- Data for Name: audit_events; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.audit_events (id, caller, method, cluster, tenant, body) FROM stdin;
01a2acb5-b6d1-7159-a246-d36bbb5eb85c	anonymous	RegisterCluster	a	\N	\\x0a2430316132616362352d623664312d373135392d613234362d643336626262356562383563120c08ff85b9d90610c0c0adcc021a13616e6f6e796d6f7573403132372e302e302e31320f5265676973746572436c75737465723a01614a1b0a0e636c75737465722e6c6162656c731209746965723d676f6c644a110a0c636c75737465722e6e616d651201614a280a16636c75737465722e6e6f64655f74656d706c61746573120e286e6f74207265636f72646564294a1c0a0a6b756265636f6e666967120e286e6f74207265636f72646564294a320a0a726571756573745f69641224636c692d333866336232666463666266306538313234306563353064666332386462343152024f4b
01a2acb5-c88d-7382-999d-59a018caae59	anonymous	CreatePool	\N	\N	\\x0a2430316132616362352d633838642d373338322d393939642d353961303138636161653539120b088486b9d90610c0aa81711a13616e6f6e796d6f7573403132372e302e302e31320a437265617465506f6f6c4a120a0d706f6f6c2e636c7573746572731201614a110a09706f6f6c2e6e616d65120470726f644a250a0d706f6f6c2e7374726174656779121453545241544547595f524f554e445f524f42494e4a320a0a726571756573745f69641224636c692d643262356239333230313332626530346362336236666239656233623365353152024f4b
01a2acb5-cb4b-71f6-bfda-54ca92bb4cf5	anonymous	UpdateTenant	\N	acme	\\x0a2430316132616362352d636234622d373166362d626664612d353463613932626234636635120c088486b9d90610c081e0bf031a13616e6f6e796d6f7573403132372e302e302e31320c55706461746554656e616e74420461636d654a320a0a726571756573745f69641224636c692d33316363656261323938353237373064663839313362393163323236326136644a1d0a0b74656e616e742e65746167120e286e6f74207265636f72646564294a130a0b74656e616e742e6e616d65120461636d654a270a0c74656e616e742e71756f746112176170706c69636174696f6e733d31302c206370753d31364a1a0a117570646174655f6d61736b2e7061746873120571756f746152024f4b
01a2acb5-e54f-7224-8e33-2b6f2495046a	anonymous	SuspendTenant	\N	late	\\x0a2430316132616362352d653534662d373232342d386533332d326236663234393530343661120c088b86b9d90610c087d09d021a13616e6f6e796d6f7573403132372e302e302e31320d53757370656e6454656e616e7442046c6174654a0c0a046e616d6512046c6174654a320a0a726571756573745f69641224636c692d343563336335333039313261643831636630376265656534376235306139333852024f4b
01a2acb5-ec26-73e2-bf70-4ff18842bd3d	anonymous	PatchMachineSettings	a	\N	\\x0a2430316132616362352d656332362d373365322d626637302d346666313838343262643364120c088d86b9d90610c0abafa7011a13616e6f6e796d6f7573403132372e302e302e31321450617463684d616368696e6553657474696e67733a01614a0c0a07636c75737465721201614a200a057061746368121764656661756c74733d286e6f74207265636f72646564294a320a0a726571756573745f69641224636c692d313463666636663834613361323465363861356437663662326366653835313552024f4b
01a2acb5-ecae-7083-b96b-224446994569	anonymous	CreateToken	\N	\N	\\x0a2430316132616362352d656361652d373038332d623936622d323234343436393934353639120c088d86b9d90610808bdfe7011a13616e6f6e796d6f7573403132372e302e302e31320b437265617465546f6b656e4a320a0a726571756573745f69641224636c692d66616336666534333263313961366135656165653231313238623438643935654a100a0a746f6b656e2e6e616d65120263694a1c0a0a746f6b656e2e726f6c65120e524f4c455f414c4c4f4341544f524a150a0d746f6b656e2e74656e616e7473120461636d6552024f4b
01a2acb6-0648-727b-b373-2dff54e95f5a	anonymous	BootstrapCluster	a	\N	\\x0a2430316132616362362d303634382d373237622d623337332d326466663534653935663561120b089486b9d9061080b489131a13616e6f6e796d6f7573403132372e302e302e313210426f6f747374726170436c75737465723a01614a090a046e616d651201614a320a0a726571756573745f69641224636c692d336363303464646130303432386231326132393132386366353261663931616452024f4b
01a2acb6-1672-7302-b4d1-c0ed509d3516	anonymous	UpdateCluster	a	\N	\\x0a2430316132616362362d313637322d373330322d623464312d633065643530396433353136120b089886b9d9061080a1f0541a13616e6f6e796d6f7573403132372e302e302e31320d557064617465436c75737465723a01614a190a14636c75737465722e6170706c69636174696f6e731201344a2e0a11636c75737465722e626f6f7473747261701219424f4f5453545241505f53544154455f5355434345454445444a250a19636c75737465722e6372656174655f74696d652e6e616e6f73120836353030303030304a290a1b636c75737465722e6372656174655f74696d652e7365636f6e6473120a313739383139333932304a2d0a1b636c75737465722e6865616c74682e636572746966696361746573120e286e6f74207265636f72646564294a2e0a1c636c75737465722e6865616c74682e636865636b732e6164646f6e73120e286e6f74207265636f72646564294a390a27636c75737465722e6865616c74682e636865636b732e6170695f7365727665722e726561736f6e120e286e6f74207265636f72646564294a3f0a27636c75737465722e6865616c74682e636865636b732e6170695f7365727665722e7374617475731214434845434b5f5354415455535f4845414c5448594a3b0a29636c75737465722e6865616c74682e636865636b732e6365727469666963617465732e726561736f6e120e286e6f74207265636f72646564294a410a29636c75737465722e6865616c74682e636865636b732e6365727469666963617465732e7374617475731214434845434b5f5354415455535f4845414c5448594a3f0a2d636c75737465722e6865616c74682e636865636b732e6d656d6265725f646973636f766572792e726561736f6e120e286e6f74207265636f72646564294a490a2d636c75737465722e6865616c74682e636865636b732e6d656d6265725f646973636f766572792e7374617475731218434845434b5f5354415455535f554e535550504f525445444a280a1c636c75737465722e6865616c74682e6c6174656e63792e6e616e6f73120834323536393136344a280a16636c75737465722e6865616c74682e6d657373616765120e286e6f74207265636f72646564294a2c0a1f636c75737465722e6865616c74682e70726f62655f74696d652e6e616e6f7312093132323030303030304a2f0a21636c75737465722e6865616c74682e70726f62655f74696d652e7365636f6e6473120a313739383139333934344a1f0a1a636c75737465722e6865616c74682e72656164795f6e6f6465731201324a2e0a15636c75737465722e6865616c74682e73746174757312154845414c54485f5354415455535f4845414c5448594a1f0a1a636c75737465722e6865616c74682e746f74616c5f6e6f6465731201324a210a16636c75737465722e6865616c74682e76657273696f6e120776312e33342e334a1a0a12636c75737465722e69735f64656661756c741204747275654a1b0a0e636c75737465722e6c6162656c731209746965723d676f6c644a110a0c636c75737465722e6e616d651201614a280a16636c75737465722e6e6f64655f74656d706c61746573120e286e6f74207265636f72646564294a1f0a0d636c75737465722e706f6f6c73120e286e6f74207265636f72646564294a320a20636c75737465722e7072657061726174696f6e2e6f7065726174696f6e5f6964120e286e6f74207265636f72646564294a260a1b636c75737465722e7072657061726174696f6e2e70726f66696c65120764656661756c744a2a0a18636c75737465722e72656769737472792e61646472657373120e286e6f74207265636f72646564294a270a15636c75737465722e72656769737472792e6e6f7465120e286e6f74207265636f72646564294a2e0a1c636c75737465722e72656769737472792e70756c6c5f736563726574120e286e6f74207265636f72646564294a200a0e636c75737465722e736572766572120e286e6f74207265636f72646564294a270a0d636c75737465722e73746174651216434c55535445525f53544154455f494e4143544956454a250a19636c75737465722e7570646174655f74696d652e6e616e6f73120836353030303030304a290a1b636c75737465722e7570646174655f74696d652e7365636f6e6473120a313739383139333932304a250a17636c75737465722e7574696c69736174696f6e2e637075120a302e32353535353535374a290a1a636c75737465722e7574696c69736174696f6e2e6d656d6f7279120b302e3034313636363636384a270a18636c75737465722e7574696c69736174696f6e2e706f6473120b302e3031353135313531364a130a0e636c75737465722e7765696768741201314a320a0a726571756573745f69641224636c692d39636637663065633232383533336130663962323437653466336135643333344a1a0a117570646174655f6d61736b2e70617468731205737461746552024f4b
01a2acb6-302f-73df-b440-5dc8813f1ba2	anonymous	ExportKubeconfig	a	\N	\\x0a2430316132616362362d333032662d373364662d623434302d356463383831336631626132120c089e86b9d9061080809bee021a13616e6f6e796d6f7573403132372e302e302e3132104578706f72744b756265636f6e6669673a01614a090a046e616d6512016152024f4b
\.


--
-- Data for Name: clusters; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.clusters (id, name, is_probed, credentials_revision, record) FROM stdin;
01a2acb5-b841-7000-a2d3-103bd37ce87e	a	f	1	{"id":"01a2acb5-b841-7000-a2d3-103bd37ce87e","name":"a","fingerprint":"e083c997-51ef-40a1-8934-b6a8e231f13d","server":"https://127.0.0.1:22306","settings":{"description":"","region":null,"provider":null,"weight":1,"labels":{"tier":"gold"},"is_default":false,"state":"inactive","storage_capacity":null,"pod_overhead":null,"node_templates":[{"name":"big","allocatable":{"cpu":1000,"memory":1073741824,"pods":110},"labels":{"pool":"big"},"taints":[],"selector":[],"max_nodes":1}],"object_storage":null,"status_annotation":null,"checks":{"addons":[],"members":{},"member_overrides":{}}},"bootstrap":"succeeded","preparation":{"profile":"default","operation":"01a2acb6-064f-7000-b87a-d471dc1b8c40","message":""},"installation":{"registry_address":"registry.berth-build.svc.cluster.local:5000","pull_secret":"berth-build/registry-credentials","nodes_can_pull":false,"pull_note":"Nodes cannot pull from the registry until a profile turns on the registry mirror.","workloads":[{"kind":"Deployment","namespace":"berth-build","name":"registry"}]},"certificate_import":null,"checks_revision":1,"closed_gates":{},"failure_time":null,"revision":3,"credentials_revision":1,"create_time":1798193920065,"update_time":1798193944183}
\.


--
-- Data for Name: decisions; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.decisions (id, cluster, pool, tenant, application, outcome, body) FROM stdin;
01a2acb5-c943-7000-af7a-b7f68ec43fdc	a	\N	\N	\N	placed	\\x0a2430316132616362352d633934332d373030302d616637612d62376636386563343366646310011a210a016111cdcccccccc24684018012802320f0d610b363c15103e783b1d0c98463b30013a0161422430316132616362352d633934332d373030312d623862312d6563303465663339356461644a13616e6f6e796d6f7573403132372e302e302e316a270a036170701001180122080a03637075120131220d0a066d656d6f72791203314769320332476982010c088486b9d90610c0dde5c701880101
01a2acb5-ca13-7000-a75c-8f27643f4a6a	a	\N	acme	shop	placed	\\x0a2430316132616362352d636131332d373030302d613735632d38663237363433663461366110011a230a016111cccccccccc9c6740180120012802320f0da54ffa3d15e9a20b3d1d0c98c63b30013a0161422430316132616362352d636131332d373030312d383739302d6634333763636263616161334a13616e6f6e796d6f7573403132372e302e302e31520461636d655a0473686f706a290a036170701001180122080a03637075120131220f0a066d656d6f727912053132384d69320332476982010c088486b9d90610c085fdaa02880101
01a2acb5-cac1-7000-8845-237f4aafdba8	a	\N	\N	old	placed	\\x0a2430316132616362352d636163312d373030302d383834352d32333766346161666462613810011a230a0161110000000000706840180120022802320f0defee6e3e15ca261b3d1d09f2143c30013a0161422430316132616362352d636163312d373030312d623237332d6364383631376139663438394a13616e6f6e796d6f7573403132372e302e302e315a036f6c646a2c0a0361707010011801220b0a0363707512043130306d220f0a066d656d6f727912053132384d69320332476982010c088486b9d90610c094f9fd02880101
01a2acb5-cbcc-7000-9cae-70e878ecf316	a	\N	acme	wiki	placed	\\x0a2430316132616362352d636263632d373030302d396361652d37306538373865636633313610011a230a0161110000000000d06840180120022802320f0defee6e3e15ca261b3d1d09f2143c30013a0161422430316132616362352d636263632d373030312d613332662d3939636364323063613464664a13616e6f6e796d6f7573403132372e302e302e31520461636d655a0477696b696a1c0a0477696b6910011801220b0a0363707512043130306d320130480182010b088586b9d9061080b2b620880101
01a2acb5-d8c7-7000-b475-785dfd134125	a	\N	late	wiki	placed	\\x0a2430316132616362352d643863372d373030302d623437352d37383564666431333431323510011a230a0161110000000000b86840180120032802320f0da54f7a3e15ca261b3d1d0c98463c30013a0161422430316132616362352d643863372d373030312d613036312d3834316566303363636538324a13616e6f6e796d6f7573403132372e302e302e3152046c6174655a0477696b696a1c0a0477696b6910011801220b0a0363707512043130306d320130480182010c088886b9d90610c0dfb8ba01880101
01a2acb6-0607-7000-8f28-3aac0f8c1f42	a	\N	\N	new	placed	\\x0a2430316132616362362d303630372d373030302d386632382d33616163306638633166343210011a230a0161110000000000586840180120032802320f0da54f7a3e15ca261b3d1d0c98463c30013a0161422430316132616362362d303630372d373030312d623733652d6238363530383864336339624a13616e6f6e796d6f7573403132372e302e302e315a036e65776a2c0a0361707010011801220b0a0363707512043130306d220f0a066d656d6f727912053132384d69320332476982010c089386b9d90610c0a3f5d003880101
01a2acb6-1165-7000-8f99-10fcd72f656e	a	\N	acme	wiki	placed	\\x0a2430316132616362362d313136352d373030302d386639392d31306663643732663635366510011a1a0a0161180120042802320f0d2ed8823e15abaa2a3d1d103e783c30013a0161422430316132616362352d636263632d373030312d613332662d3939636364323063613464664a13616e6f6e796d6f7573403132372e302e302e31520461636d655a0477696b696a1c0a0477696b6910011801220b0a0363707512043130306d320130480182010c089686b9d90610c08e80a603880103
\.


--
-- Data for Name: environments; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.environments (tenant, name, id, cluster, is_pending, record) FROM stdin;
late	wiki	01a2acb5-d8c7-7001-a061-841ef03cce82	a	f	{"key":{"tenant":"late","name":"wiki"},"id":"01a2acb5-d8c7-7001-a061-841ef03cce82","cluster":"a","namespace":"late-wiki-ae2e8e32","owner":"01a2acb5-d8c7-7001-a061-841ef03cce82","allocation":"01a2acb5-d8c7-7001-a061-841ef03cce82","preference":{"pool":"","region":"","selector":""},"state":"running","message":"","operation":"01a2acb5-d8c7-7002-9da9-a82b2ecccadb","revisions":[{"number":1,"operation":"01a2acb5-d8c7-7002-9da9-a82b2ecccadb","restores":null,"outcome":{"Ok":null},"create_time":1798193928489}],"kinds":[["apps/v1","Deployment"],["v1","Secret"]],"timeout":{"secs":300,"nanos":0},"create_time":1798193928391}
acme	wiki	01a2acb5-cbcc-7001-a32f-99ccd20ca4df	a	f	{"key":{"tenant":"acme","name":"wiki"},"id":"01a2acb5-cbcc-7001-a32f-99ccd20ca4df","cluster":"a","namespace":"acme-wiki-c2e1b069","owner":"01a2acb5-cbcc-7001-a32f-99ccd20ca4df","allocation":"01a2acb5-cbcc-7001-a32f-99ccd20ca4df","preference":{"pool":"","region":"","selector":""},"state":"running","message":"","operation":"01a2acb6-0dc1-7000-a35d-c520fcab6741","revisions":[{"number":1,"operation":"01a2acb5-cbcc-7002-ab29-2eb65bce9c34","restores":null,"outcome":{"Ok":null},"create_time":1798193925162},{"number":2,"operation":"01a2acb6-0dc1-7000-a35d-c520fcab6741","restores":1,"outcome":{"Ok":null},"create_time":1798193942049}],"kinds":[["apps/v1","Deployment"],["v1","Secret"]],"timeout":{"secs":300,"nanos":0},"create_time":1798193925068}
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
01a2acb5-b841-7000-a2d3-103bd37ce87e	1798193920800	healthy	2 of 2 nodes are ready	2	2	v1.34.3	1798193920441	301322	{"api_server":{"status":"healthy","reason":"/readyz passes"},"members":{"finding":{"status":"unsupported","reason":"the cluster shows no members"},"list":[]},"addons":[],"certificates":{"finding":{"status":"healthy","reason":"all that the API shows were read"},"list":[{"expire_time":1829726308000,"name":"apiserver","authority":"127.0.0.1-ca@1798193908","is_authority":false},{"expire_time":1829726308000,"name":"kube-root-ca/127.0.0.1-ca@1798193908","authority":"127.0.0.1-ca@1798193908","is_authority":true},{"expire_time":1829726308000,"name":"kube-root-ca/127.0.0.1@1798193908","authority":"127.0.0.1-ca@1798193908","is_authority":false},{"expire_time":1829726308000,"name":"kubeconfig-ca/127.0.0.1-ca@1798193908","authority":"127.0.0.1-ca@1798193908","is_authority":true},{"expire_time":1829726308000,"name":"kubeconfig-ca/127.0.0.1@1798193908","authority":"127.0.0.1-ca@1798193908","is_authority":false},{"expire_time":2113553907000,"name":"client-ca","authority":"admin","is_authority":true}]},"token":"opaque"}
01a2acb5-b841-7000-a2d3-103bd37ce87e	1798193924624	healthy	2 of 2 nodes are ready	2	2	v1.34.3	1798193924307	102395	{"api_server":{"status":"healthy","reason":"/readyz passes"},"members":{"finding":{"status":"unsupported","reason":"the cluster shows no members"},"list":[]},"addons":[{"addon":{"name":"registry","category":"bootstrap","required":false,"target":{"workload":{"kind":"deployment","namespace":"berth-build","name":"registry"}}},"finding":{"status":"healthy","reason":"the deployment berth-build/registry is available"}}],"certificates":{"finding":{"status":"healthy","reason":"all that the API shows were read"},"list":[{"expire_time":1829726308000,"name":"apiserver","authority":"127.0.0.1-ca@1798193908","is_authority":false},{"expire_time":1829726308000,"name":"kube-root-ca/127.0.0.1-ca@1798193908","authority":"127.0.0.1-ca@1798193908","is_authority":true},{"expire_time":1829726308000,"name":"kube-root-ca/127.0.0.1@1798193908","authority":"127.0.0.1-ca@1798193908","is_authority":false},{"expire_time":1829726308000,"name":"kubeconfig-ca/127.0.0.1-ca@1798193908","authority":"127.0.0.1-ca@1798193908","is_authority":true},{"expire_time":1829726308000,"name":"kubeconfig-ca/127.0.0.1@1798193908","authority":"127.0.0.1-ca@1798193908","is_authority":false},{"expire_time":2113553907000,"name":"client-ca","authority":"admin","is_authority":true}]},"token":"opaque"}
01a2acb5-b841-7000-a2d3-103bd37ce87e	1798193939713	healthy	2 of 2 nodes are ready	2	2	v1.34.3	1798193939563	133529	{"api_server":{"status":"healthy","reason":"/readyz passes"},"members":{"finding":{"status":"unsupported","reason":"the cluster shows no members"},"list":[]},"addons":[{"addon":{"name":"registry","category":"bootstrap","required":false,"target":{"workload":{"kind":"deployment","namespace":"berth-build","name":"registry"}}},"finding":{"status":"healthy","reason":"the deployment berth-build/registry is available"}}],"certificates":{"finding":{"status":"healthy","reason":"all that the API shows were read"},"list":[{"expire_time":1829726308000,"name":"apiserver","authority":"127.0.0.1-ca@1798193908","is_authority":false},{"expire_time":1829726308000,"name":"kube-root-ca/127.0.0.1-ca@1798193908","authority":"127.0.0.1-ca@1798193908","is_authority":true},{"expire_time":1829726308000,"name":"kube-root-ca/127.0.0.1@1798193908","authority":"127.0.0.1-ca@1798193908","is_authority":false},{"expire_time":1829726308000,"name":"kubeconfig-ca/127.0.0.1-ca@1798193908","authority":"127.0.0.1-ca@1798193908","is_authority":true},{"expire_time":1829726308000,"name":"kubeconfig-ca/127.0.0.1@1798193908","authority":"127.0.0.1-ca@1798193908","is_authority":false},{"expire_time":2113553907000,"name":"client-ca","authority":"admin","is_authority":true}]},"token":"opaque"}
\.


--
-- Data for Name: leases; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.leases (name, holder, address, epoch, expire_time) FROM stdin;
prober/3d6deefeaba53cf9	3d6deefeaba53cf9		8	1798193956609
ledger	093dbeaab2eaa772	127.0.0.1:22209	3	1798193956634
\.


--
-- Data for Name: machine_records; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.machine_records (cluster_id, kind, revision, record) FROM stdin;
01a2acb5-b841-7000-a2d3-103bd37ce87e	settings	1	{"clusterApi":null,"defaults":{"operatingSystem":"ubuntu","cloud":{"provider":"hetzner"}}}
\.


--
-- Data for Name: operations; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.operations (id, "position", lane, kind, cluster, tenant, subject, parent, state, is_cancel_requested, claims, lease_end, end_time, commission, progress) FROM stdin;
01a2acb5-e56b-7000-b6ea-69b8e8194d80	68719476753	tenant/late/	suspend-tenant	\N	late		\N	SUCCEEDED	f	1	1798193938279	1798193933284	{"id":"01a2acb5-e56b-7000-b6ea-69b8e8194d80","task":{"kind":"suspend-tenant","cluster":null,"tenant":"late","subject":"","lane":"tenant/late/","input":"null"},"cluster_id":null,"origin":{"caller":"anonymous@127.0.0.1","trace_context":"","parent":null,"retry_of":null},"create_time":1798193931627}	{"steps":[{"name":"start on each cluster","state":"succeeded","message":"","attempts":1,"result":"[[\\"a\\",\\"01a2acb5-e5a9-7000-8efe-89e175651f81\\"]]","start_time":1798193931655,"end_time":1798193931727},{"name":"cluster a","state":"succeeded","message":"","attempts":1,"result":"1","start_time":1798193931733,"end_time":1798193933278}],"warnings":[],"error":null,"start_time":1798193931655}
01a2acb5-b841-7001-a42d-ab4ddda16027	68719476736	cluster/a	bootstrap	a	\N	default	\N	SUCCEEDED	f	1	1798193928832	1798193923840	{"id":"01a2acb5-b841-7001-a42d-ab4ddda16027","task":{"kind":"bootstrap","cluster":"a","tenant":null,"subject":"default","lane":"cluster/a","input":"null"},"cluster_id":"01a2acb5-b841-7000-a2d3-103bd37ce87e","origin":{"caller":"anonymous@127.0.0.1","trace_context":"","parent":null,"retry_of":null},"create_time":1798193920065}	{"steps":[{"name":"check","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193920361,"end_time":1798193920827},{"name":"build","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193920832,"end_time":1798193921068},{"name":"registry","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193921078,"end_time":1798193922518},{"name":"credentials","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193922538,"end_time":1798193922749},{"name":"prune","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193922768,"end_time":1798193923781},{"name":"report","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193923784,"end_time":1798193923830}],"warnings":[],"error":null,"start_time":1798193920321}
01a2acb5-cbcc-7002-ab29-2eb65bce9c34	68719476741	tenant/acme/a	deploy-environment	a	acme	wiki	\N	SUCCEEDED	f	1	1798193933132	1798193928143	{"id":"01a2acb5-cbcc-7002-ab29-2eb65bce9c34","task":{"kind":"deploy-environment","cluster":"a","tenant":"acme","subject":"wiki","lane":"tenant/acme/a","input":"{\\"key\\":{\\"tenant\\":\\"acme\\",\\"name\\":\\"wiki\\"},\\"timeout\\":null,\\"pod_security\\":\\"baseline\\",\\"preference\\":{\\"pool\\":\\"\\",\\"region\\":\\"\\",\\"selector\\":\\"\\"},\\"restores\\":null,\\"allocation\\":\\"01a2acb5-cbcc-7001-a32f-99ccd20ca4df\\",\\"warnings\\":[]}"},"cluster_id":"01a2acb5-b841-7000-a2d3-103bd37ce87e","origin":{"caller":"anonymous@127.0.0.1","trace_context":"","parent":null,"retry_of":null},"create_time":1798193925068}	{"steps":[{"name":"allocate","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193925116,"end_time":1798193925133},{"name":"begin","state":"succeeded","message":"","attempts":1,"result":"{\\"key\\":{\\"tenant\\":\\"acme\\",\\"name\\":\\"wiki\\"},\\"id\\":\\"01a2acb5-cbcc-7001-a32f-99ccd20ca4df\\",\\"cluster\\":\\"a\\",\\"namespace\\":\\"acme-wiki-c2e1b069\\",\\"owner\\":\\"01a2acb5-cbcc-7001-a32f-99ccd20ca4df\\",\\"allocation\\":\\"01a2acb5-cbcc-7001-a32f-99ccd20ca4df\\",\\"preference\\":{\\"pool\\":\\"\\",\\"region\\":\\"\\",\\"selector\\":\\"\\"},\\"state\\":\\"pending\\",\\"message\\":\\"\\",\\"operation\\":\\"01a2acb5-cbcc-7002-ab29-2eb65bce9c34\\",\\"revisions\\":[],\\"kinds\\":[],\\"timeout\\":{\\"secs\\":300,\\"nanos\\":0},\\"create_time\\":1798193925068}","start_time":1798193925151,"end_time":1798193925171},{"name":"namespace","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193925173,"end_time":1798193925447},{"name":"check","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193925467,"end_time":1798193925685},{"name":"room","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193925701,"end_time":1798193925914},{"name":"quota","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193925920,"end_time":1798193926310},{"name":"configuration","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193926320,"end_time":1798193926598},{"name":"stateful","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193926605,"end_time":1798193926693},{"name":"stateless","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193926696,"end_time":1798193927436},{"name":"routes","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193927444,"end_time":1798193927599},{"name":"verify","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193927602,"end_time":1798193927735},{"name":"prune","state":"succeeded","message":"","attempts":1,"result":"false","start_time":1798193927741,"end_time":1798193928105},{"name":"end","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193928111,"end_time":1798193928128}],"warnings":[],"error":null,"start_time":1798193925102}
01a2acb5-e5a9-7000-8efe-89e175651f81	68719476755	tenant/late/a	suspend-namespaces	a	late		01a2acb5-e56b-7000-b6ea-69b8e8194d80	SUCCEEDED	f	1	1798193937892	1798193932897	{"id":"01a2acb5-e5a9-7000-8efe-89e175651f81","task":{"kind":"suspend-namespaces","cluster":"a","tenant":"late","subject":"","lane":"tenant/late/a","input":"null"},"cluster_id":"01a2acb5-b841-7000-a2d3-103bd37ce87e","origin":{"caller":"anonymous@127.0.0.1","trace_context":"","parent":"01a2acb5-e56b-7000-b6ea-69b8e8194d80","retry_of":null},"create_time":1798193931689}	{"steps":[{"name":"read the tenant","state":"succeeded","message":"","attempts":1,"result":"[\\"late\\",1,\\"late\\"]","start_time":1798193931737,"end_time":1798193931742},{"name":"find namespaces","state":"succeeded","message":"","attempts":1,"result":"[{\\"name\\":\\"late-wiki-ae2e8e32\\",\\"uid\\":\\"3fa4767a-d185-42ea-9135-3602976111e0\\"}]","start_time":1798193931745,"end_time":1798193931817},{"name":"set a quota of zero","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193931822,"end_time":1798193932034},{"name":"stop workloads","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193932039,"end_time":1798193932355},{"name":"delete pods","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193932365,"end_time":1798193932541},{"name":"disable the storage user","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193932548,"end_time":1798193932594},{"name":"check that no pod runs","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193932608,"end_time":1798193932799},{"name":"record the cluster's state","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193932814,"end_time":1798193932888}],"warnings":[],"error":null,"start_time":1798193931735}
01a2acb5-d8c7-7002-9da9-a82b2ecccadb	68719476747	tenant/late/a	deploy-environment	a	late	wiki	\N	SUCCEEDED	f	1	1798193936406	1798193931411	{"id":"01a2acb5-d8c7-7002-9da9-a82b2ecccadb","task":{"kind":"deploy-environment","cluster":"a","tenant":"late","subject":"wiki","lane":"tenant/late/a","input":"{\\"key\\":{\\"tenant\\":\\"late\\",\\"name\\":\\"wiki\\"},\\"timeout\\":null,\\"pod_security\\":\\"baseline\\",\\"preference\\":{\\"pool\\":\\"\\",\\"region\\":\\"\\",\\"selector\\":\\"\\"},\\"restores\\":null,\\"allocation\\":\\"01a2acb5-d8c7-7001-a061-841ef03cce82\\",\\"warnings\\":[]}"},"cluster_id":"01a2acb5-b841-7000-a2d3-103bd37ce87e","origin":{"caller":"anonymous@127.0.0.1","trace_context":"","parent":null,"retry_of":null},"create_time":1798193928391}	{"steps":[{"name":"allocate","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193928470,"end_time":1798193928479},{"name":"begin","state":"succeeded","message":"","attempts":1,"result":"{\\"key\\":{\\"tenant\\":\\"late\\",\\"name\\":\\"wiki\\"},\\"id\\":\\"01a2acb5-d8c7-7001-a061-841ef03cce82\\",\\"cluster\\":\\"a\\",\\"namespace\\":\\"late-wiki-ae2e8e32\\",\\"owner\\":\\"01a2acb5-d8c7-7001-a061-841ef03cce82\\",\\"allocation\\":\\"01a2acb5-d8c7-7001-a061-841ef03cce82\\",\\"preference\\":{\\"pool\\":\\"\\",\\"region\\":\\"\\",\\"selector\\":\\"\\"},\\"state\\":\\"pending\\",\\"message\\":\\"\\",\\"operation\\":\\"01a2acb5-d8c7-7002-9da9-a82b2ecccadb\\",\\"revisions\\":[],\\"kinds\\":[],\\"timeout\\":{\\"secs\\":300,\\"nanos\\":0},\\"create_time\\":1798193928391}","start_time":1798193928482,"end_time":1798193928499},{"name":"namespace","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193928503,"end_time":1798193929038},{"name":"check","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193929050,"end_time":1798193929489},{"name":"room","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193929520,"end_time":1798193929637},{"name":"quota","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193929639,"end_time":1798193929824},{"name":"configuration","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193929834,"end_time":1798193930043},{"name":"stateful","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193930050,"end_time":1798193930185},{"name":"stateless","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193930193,"end_time":1798193930896},{"name":"routes","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193930901,"end_time":1798193931005},{"name":"verify","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193931008,"end_time":1798193931099},{"name":"prune","state":"succeeded","message":"","attempts":1,"result":"false","start_time":1798193931103,"end_time":1798193931387},{"name":"end","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193931391,"end_time":1798193931405}],"warnings":[],"error":null,"start_time":1798193928453}
01a2acb6-064f-7000-b87a-d471dc1b8c40	137438953473	cluster/a	bootstrap	a	\N	default	\N	SUCCEEDED	f	1	1798193946808	1798193941811	{"id":"01a2acb6-064f-7000-b87a-d471dc1b8c40","task":{"kind":"bootstrap","cluster":"a","tenant":null,"subject":"default","lane":"cluster/a","input":"null"},"cluster_id":"01a2acb5-b841-7000-a2d3-103bd37ce87e","origin":{"caller":"anonymous@127.0.0.1","trace_context":"","parent":null,"retry_of":null},"create_time":1798193940047}	{"steps":[{"name":"check","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193940106,"end_time":1798193940212},{"name":"build","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193940216,"end_time":1798193940373},{"name":"registry","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193940379,"end_time":1798193940623},{"name":"credentials","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193940626,"end_time":1798193940710},{"name":"prune","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193940713,"end_time":1798193941728},{"name":"report","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193941743,"end_time":1798193941807}],"warnings":[],"error":null,"start_time":1798193940094}
01a2acb6-0dc1-7000-a35d-c520fcab6741	137438953474	tenant/acme/a	deploy-environment	a	acme	wiki	\N	SUCCEEDED	f	1	1798193949101	1798193944103	{"id":"01a2acb6-0dc1-7000-a35d-c520fcab6741","task":{"kind":"deploy-environment","cluster":"a","tenant":"acme","subject":"wiki","lane":"tenant/acme/a","input":"{\\"key\\":{\\"tenant\\":\\"acme\\",\\"name\\":\\"wiki\\"},\\"timeout\\":null,\\"pod_security\\":\\"baseline\\",\\"preference\\":{\\"pool\\":\\"\\",\\"region\\":\\"\\",\\"selector\\":\\"\\"},\\"restores\\":1,\\"allocation\\":null,\\"warnings\\":[]}"},"cluster_id":"01a2acb5-b841-7000-a2d3-103bd37ce87e","origin":{"caller":"anonymous@127.0.0.1","trace_context":"","parent":null,"retry_of":null},"create_time":1798193941953}	{"steps":[{"name":"allocate","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193942011,"end_time":1798193942020},{"name":"begin","state":"succeeded","message":"","attempts":1,"result":"{\\"key\\":{\\"tenant\\":\\"acme\\",\\"name\\":\\"wiki\\"},\\"id\\":\\"01a2acb5-cbcc-7001-a32f-99ccd20ca4df\\",\\"cluster\\":\\"a\\",\\"namespace\\":\\"acme-wiki-c2e1b069\\",\\"owner\\":\\"01a2acb5-cbcc-7001-a32f-99ccd20ca4df\\",\\"allocation\\":\\"01a2acb5-cbcc-7001-a32f-99ccd20ca4df\\",\\"preference\\":{\\"pool\\":\\"\\",\\"region\\":\\"\\",\\"selector\\":\\"\\"},\\"state\\":\\"running\\",\\"message\\":\\"\\",\\"operation\\":\\"01a2acb5-cbcc-7002-ab29-2eb65bce9c34\\",\\"revisions\\":[{\\"number\\":1,\\"operation\\":\\"01a2acb5-cbcc-7002-ab29-2eb65bce9c34\\",\\"restores\\":null,\\"outcome\\":{\\"Ok\\":null},\\"create_time\\":1798193925162}],\\"kinds\\":[[\\"apps/v1\\",\\"Deployment\\"],[\\"v1\\",\\"Secret\\"]],\\"timeout\\":{\\"secs\\":300,\\"nanos\\":0},\\"create_time\\":1798193925068}","start_time":1798193942031,"end_time":1798193942079},{"name":"namespace","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193942086,"end_time":1798193942415},{"name":"check","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193942421,"end_time":1798193942667},{"name":"room","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193942670,"end_time":1798193942928},{"name":"quota","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193942932,"end_time":1798193943141},{"name":"configuration","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193943163,"end_time":1798193943457},{"name":"stateful","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193943465,"end_time":1798193943532},{"name":"stateless","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193943538,"end_time":1798193943757},{"name":"routes","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193943762,"end_time":1798193943929},{"name":"verify","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193943932,"end_time":1798193943978},{"name":"prune","state":"succeeded","message":"","attempts":1,"result":"false","start_time":1798193943990,"end_time":1798193944092},{"name":"end","state":"succeeded","message":"","attempts":1,"result":"null","start_time":1798193944095,"end_time":1798193944100}],"warnings":[],"error":null,"start_time":1798193941993}
\.


--
-- Data for Name: pools; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.pools (name, record) FROM stdin;
prod	{"name":"prod","settings":{"description":"","clusters":["a"],"strategy":"round_robin","priority":null,"is_default":false,"disabled":false,"admission_threshold":null,"min_ready_fraction":null},"revision":1,"create_time":1798193924247,"update_time":1798193924247}
\.


--
-- Data for Name: receipts; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.receipts (method, request_id, digest, reply, create_time) FROM stdin;
RegisterCluster	cli-38f3b2fdcfbf0e81240ec50dfc28db41	-8683657984001941054	\\x0a01612801320c0a04746965721204676f6c64380140014a1e0801121a6e6f2070726f62657220686173207265706f72746564207965745a1768747470733a2f2f3132372e302e302e313a3232333036780282010d31613261636235623834312d328a010b088086b9d90610c0a4ff1e92010b088086b9d90610c0a4ff1ea2013a0a0362696712080a03637075120131120d0a066d656d6f72791203314769120b0a04706f647312033131301a0b0a04706f6f6c12036269673001aa01200a09626f6f7473747261701213697420686173206e6f742066696e6973686564b2012f0a0764656661756c74122430316132616362352d623834312d373030312d613432642d616234646464613136303237	1798193920065
CreatePool	cli-d2b5b9320132be04cb3b6fb9eb3b3e51	-5866883142534325627	\\x0a410a0470726f641201611804520b0a0161380140014a0208025a0d31613261636235633839372d31620b088486b9d90610c0d7e3756a0b088486b9d90610c0d7e375	1798193924247
ReleaseAllocation	cli-48e9fe5f4ea9a6f710721c5ea34f5c85	-4851606247031987143	\\x0ae0010a2430316132616362352d636163312d373030312d623237332d63643836313761396634383912016122036f6c6430033a3c0a1462657274682e6465762f616c6c6f636174696f6e122430316132616362352d636163312d373030312d623237332d636438363137613966343839522c0a0361707010011801220b0a0363707512043130306d220f0a066d656d6f727912053132384d693203324769722430316132616362352d636163312d373030302d383834352d32333766346161666462613892010c088486b9d90610c094f9fd029a010c088486b9d9061080aeaba903	1798193924892
UpdateTenant	cli-31cceba29852770df8913b91c2262a6d	-8814485717139682316	\\x0a680a0461636d6512120a0c6170706c69636174696f6e731202313012090a03637075120231361a110a0c6170706c69636174696f6e731201311a080a036370751201311a0f0a066d656d6f727912053132384d691a0e0a0773746f72616765120332476928014a0131	1798193924946
DeployEnvironment	cli-264ab437ae7aeeb4e61d4edabf59b4ec	7508809295050001834	\\x0a6d0a2430316132616362352d636263632d373030322d616232392d326562363562636539633334100122126465706c6f792d656e7669726f6e6d656e742a0161320461636d653a0477696b695a13616e6f6e796d6f7573403132372e302e302e31720b088586b9d9061080b2b620	1798193925068
DeployEnvironment	cli-3ab7d9834cd077be819a44202263f07b	4469046624981172917	\\x0a6e0a2430316132616362352d643863372d373030322d396461392d613832623265636363616462100122126465706c6f792d656e7669726f6e6d656e742a016132046c6174653a0477696b695a13616e6f6e796d6f7573403132372e302e302e31720c088886b9d90610c0dfb8ba01	1798193928391
SuspendTenant	cli-45c3c530912ad81cf07beee47b50a938	-1407779867987137977	\\x0a610a2430316132616362352d653536622d373030302d623665612d3639623865383139346438301001220e73757370656e642d74656e616e7432046c6174655a13616e6f6e796d6f7573403132372e302e302e31720c088b86b9d90610c085fdaa0212310a046c6174651a110a0c6170706c69636174696f6e73120131280230013a0161420c088b86b9d90610c085fdaa024a0130	1798193931627
StartOperation	01a2acb5-e56b-7000-b6ea-69b8e8194d80/ca978112ca1bbdcafac231b3	-7226563446575071895	\\x0a2430316132616362352d653561392d373030302d386566652d3839653137353635316638311001221273757370656e642d6e616d657370616365732a016132046c6174655a13616e6f6e796d6f7573403132372e302e302e31622430316132616362352d653536622d373030302d623665612d363962386538313934643830720c088b86b9d90610c09cc5c802	1798193931689
PatchMachineSettings	cli-14cff6f84a3a24e68a5d7f6b2cfe8515	1969341331225896384	\\x0a180a01611a130a067562756e747522090a076865747a6e6572	1798193933375
BootstrapCluster	cli-3cc04dda00428b12a29128cf52af91ad	-8351243195261314794	\\x0a2430316132616362362d303634662d373030302d623837612d64343731646331623863343010012209626f6f7473747261702a01613a0764656661756c745a13616e6f6e796d6f7573403132372e302e302e31720b089486b9d90610c0d3b416	1798193940047
RestoreEnvironment	cli-5c627b91899c757229336d8fba065c03	2579820019457909906	\\x0a2430316132616362362d306463312d373030302d613335642d633532306663616236373431100122126465706c6f792d656e7669726f6e6d656e742a0161320461636d653a0477696b695a13616e6f6e796d6f7573403132372e302e302e31720c089586b9d90610c0c0b6c603	1798193941953
ResizeAllocation	01a2acb6-0dc1-7000-a35d-c520fcab6741/5f423e5f7e55e1bf78501918	-1405414137331636667	\\x0add010a2430316132616362352d636263632d373030312d613332662d393963636432306361346466120161220477696b692a0461636d6530023a3c0a1462657274682e6465762f616c6c6f636174696f6e122430316132616362352d636263632d373030312d613332662d3939636364323063613464664a1261636d652d77696b692d6332653162303639521c0a0477696b6910011801220b0a0363707512043130306d32013048015801722430316132616362352d636263632d373030302d396361652d37306538373865636633313692010b088586b9d9061080b2b62012c0010a2430316132616362362d313136352d373030302d386639392d31306663643732663635366510011a1a0a0161180120042802320f0d2ed8823e15abaa2a3d1d103e783c30013a0161422430316132616362352d636263632d373030312d613332662d3939636364323063613464664a13616e6f6e796d6f7573403132372e302e302e31520461636d655a0477696b696a1c0a0477696b6910011801220b0a0363707512043130306d320130480182010c089686b9d90610c08e80a603880103	1798193942885
UpdateCluster	cli-9cf7f0ec228533a0f9b247e4f3a5d334	-8849024551890698973	\\x0a01612801320c0a04746965721204676f6c6440034a1d080112196e6f742070726f626564207768696c6520494e4143544956455a1768747470733a2f2f3132372e302e302e313a3232333036620470726f646804780382010d31613261636235623834312d338a010b088086b9d90610c0a4ff1e92010b089886b9d90610c0b7a157a2013a0a0362696712080a03637075120131120d0a066d656d6f72791203314769120b0a04706f647312033131301a0b0a04706f6f6c12036269673001b2012f0a0764656661756c74122430316132616362362d303634662d373030302d623837612d643437316463316238633430ba01a2010a2b72656769737472792e62657274682d6275696c642e7376632e636c75737465722e6c6f63616c3a35303030122062657274682d6275696c642f72656769737472792d63726564656e7469616c7322514e6f6465732063616e6e6f742070756c6c2066726f6d2074686520726567697374727920756e74696c20612070726f66696c65207475726e73206f6e20746865207265676973747279206d6972726f722e	1798193944183
\.


--
-- Data for Name: restraints; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.restraints (cluster, subject, cause, is_complete) FROM stdin;
e083c997-51ef-40a1-8934-b6a8e231f13d	{"namespace":["late-wiki-ae2e8e32","3fa4767a-d185-42ea-9135-3602976111e0"]}	{"tenant":"late"}	f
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
m001_ledger	1798193907
m002_indexes	1798193907
m003_operations	1798193907
m004_checks	1798193907
m005_environments	1798193907
m006_tenants	1798193907
m007_machines	1798193907
m008_access	1798193908
\.


--
-- Data for Name: secrets; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.secrets (owner, purpose, key_id, sealed) FROM stdin;
01a2acb5-b841-7000-a2d3-103bd37ce87e	kubeconfig	49d2b9d5	\\x4a17e8e097f86d40f6525b519fec1129fe72476ec6c5ac3d64ace800aea8d0ab3b210721d41f2b8e6017d0437c832bae6d521c1a9090328ac709accc5c76e71d85e938c48b836fa02095a7fcd6a3ea848c2510e1c71f19c87f33ef5ee4e1ded03ae82c5741a9d07b434f0620a3be9e810a8770b0389f72129a17e77c37ef1c64d5d4cb5cc7aaa66f6a14fad7a7c474e9b26fca961d3be224c57184e9cb2d4c867f0f3093bf3b77313b41dd2afa217e8b01b07e6ccecd36c261274041a4845bd59276c1834a21691b1cfd7b4c5aee2a7f31130d55d87936d2d9c8ab352ca933a81b6599b9d021349c6b5e2a96f3ae8a780d4c5ca2410eb85305da3474bf39b2f9e8498b01b1979dc7edf5ea6a060f519eb5df109031a93617e9f91c6aa3cdba687cac2320e721af1092271ed99570f24b40ae03e434780e039be263f621042f43df47034b8177c8db98627471ed6e7e0d5643531c5e6f25245b08bed30f2379a80a8aae62d7a41203fff398925b95b0c0b71b80c6c2261bd2f3709a721fc3895b7b9fac43a3308d412b5363c31ccd5d1f236861fa356dd196ac5882311fc8a3782f797a1d9279468f13fdd45f43305b8dbe3abecea1692b110e5f9773c851603de9223a16381513c3ae9c07c9df244e092276833430ced589905998560af286c4d0b7048b5c68d6100572a85a757d108eed2c433e6bd3697509e6b7e7061cb0fa8706c50ce2d7af5fcd5ec05c8ac7be87f0bc0ffe498e24641988169eeaea28ccc84322648a137467d0ceea1f1ebd96e7e0a5c61f9cbe033d4e9eca1a669c8fdc455c519ce56d4b2f817311fbe96aa3c782f84de340dba5e4bad74b0ef9e61a99b7399600b852b6a1970ad33fc1fba473eef38dcad6bd46245260ae591df54b8fe2223bf610561b1e4d2976cfdb56f71c9c3fab36c97a0ff66bc3bf22563a25ef6820026437e4e1d371d2ca26f11a72e2087120a8b97b3fbc9f730a2cbc85e799c232d03b061a1529733f60fcd102bc5c6f73cd1e1308b11bab0531cd2d670a2959beab5168cbf53df091da79248121be37620aa280562dd1969689b276a9614057c46e33673ad97dbc5913378fecaea42bdb1a24662e0ab4a579b3ac723160ea1c26a2a8534905d98bba97859951246f5e05d372a624c6c491edc582fe1850b4f246aa5b4d2f2ceaa98875789134c87b18db827145d0171f2f54183867de832c853c4ffaf779895fbd377daafe9d921a95cdee0babbd691b9de0fb101533a36f868610df334ce47ae8c6ab44d7fd8efb496efdd886c392e26f0a78a9beb035ea215b1e03f1b7ca061a3b27d311518ecae9d80bad8bbb1d46fee266374e4f4e95f095a4c39f430fafad921b95a19ef51415c03fabb0b688219def60a5b28866c7cf3ad009721bbaffdcc037c00e266462ff384d1431f7fad03cf66dc787c1c61a56add9906de1eed4a1d15e34289baf45b63e7fb35da32fa502b52623f7e2ebe406f836ccc27f4fd44907b549710d38bc7d8cb0163bdb7b0d2baa5822d492ac959022793be8d393faa398173b95361fe7f28f3632b0c3f132a6a9bb3a774862b96fd1e96477460607ed46c09593bc8ab4e98572dc4ca5023d5b9ac1c7091fee59739b3ad312e5f417b7123762e06388ad6e9b97303f89816bdc37cebc110dd1baf639ab62579d12687dc4a8485d264868b844df96c870d9d8d3e5872508854cb592be58d8f1112e9ff2a30c29f4e16a867a5d5f1034d38d7600fd4587de34c8a345574e9ff5065df37a4127d801609ea902315f1ec0e897525be24f4840964e83eea0df7e5e8667f27852058db0730b4087b0f9b1d91ef4bf7a45202d0f469feda2a16c039e2d15f0807a49a278afc3fef20573ad1bf76fca174f6189d2a1bc8647087798d3bf7d7ad6bf20c4e8d37f428c9a5c1a8e8df1dd0589e7c3381d8e937f2c54e8be120c64387653b90aa28a5a6010b6159313604b2e96cda1abb0fc9b122d1e24a82d1761e36ed8923207211775a2098ef3b974f77a1faf23db5ba363bae50a22b80289cf4bf365ddce9dfe8c994802d8f9dc6d3e471f1b04b39e2b884574d700796bcd60496069ebde89c38a4bc292fa78314b0b98faa35f9590fffc20c9e797d90d455383368ead92396142c39b71d73e89d59953ff41a49d15d97ad8c2c9152d63f42502ea12d357d8d4db1515b531e21310b08fbb04f3c31ce05aee7a18f4dd343144110e9314e86886337e0afbc51e5cf200724b1c27cc5fe10cda2e835034fb3b1718723c6d5d8582709480813928206f14e5054971d7a284249a3ba627442721fe054b338460e86c84eb2b59b38f3da40ce9d71d3165c03a6fc33c88df18809081d2b1c638d16c36696918646a83e0798be488bcc40a99e6a24abeb7235dfd60065b35f638973b8828dc01d14bb90d0c895dbce173928eddf1a2d7391652b539596604cba9710bf371f625f003a4abdea6be33e7231ae4461cff7591d249d3da75582626d3149b80305b00c555d6ef8e09a7ae422369e840a8a65445a4e27944d8e35c01945244461144f0ebc995907413bf7a83bef50d9f1e644c951ba048408478b8bfd74c4d6fb7f48b5bcf0738a041414bd6a6574b7b39d23e36b489660e67e5791d63a98a2fb186e6f0bec9d3975ff8a83628de5bfba7f9ba9e4461be650ac3fca7934a4566a672c4fd65f37d16eab85d20ace5b571289f47e07a784fe8252faffe0aeac9feb5a9b4ae7b06eac8d72340067b74018fda55f6072dca951f1c37d9252205373be61f53b1462cb9e6aba9f32ba93c4864214371215ac6df66c4373a8164364042191a3b575d095b3db683f717e7d867b07cf370c5d38024dfb7095716d5f9ae599847adc1073f92401dd853aa5014d538179591c3e6154a0383048079d1c01158cc248a41dc11a532832922b24436338a309b57261e09182698e0cff2685f490d1fcd2432bb9c4a792cf9687473fc07834acaa35876efd538c727dafff1c9265b42fb8d5798667b991d94ded4a8fbc63caddce45cd0b76869f62161eb24b5aefb1c2a01509bae7366bc9ecfc5cafb2316b38e4194831218ce7ba671e373fa338f501bd99d1f14afe1c274deadcb9f7dc26e03da2d59be4bf2e32dda35acd0fc4f5b2d26833c6da37dbd84657193c8522a29c19c86328e8b4b5d50548150091cbdec896c361910c027ef9b208923c73e08644e2badf2f7e10ac73477e096a5344490ca3540ea50b24e3846a7cced8be2a6b05d90883baa8d6013505e4f4819f37c33bf15633ca89240e62c80ead74d369cfb128569760dda71a93b92ebea10c77200f0df77205a746ca657bc67cb53e1de911ced9710537e7b46bdb1f914b5061333b5e3711ad410a36dc7ea2324fdfee5a9fd091b68b01ee5c7a665d1a15785ca49a9ea4fe99724e36a46fbf06d0f6e5440194abe528f14b889879c8141ff5b66843856c2d888ba474846877c14a5de951b0da80651ae1e39b7c8124f2055b9b7ab34a23f6c7a6a7aaaff0f5f8f006f86af63f8a5f45ed0ebc3d2767c1ae032ecd2fe8a918adc6fcaf2d340e58e5c36023df022264327574d27b7ef51aea074d8a370dffefa4bf03f2502549cfe31c256e6f4cf5b113840d6df9c8482ff59b5c27d1ed07c28d0dcd3512c9ff02e631c8e9c1297ae7d01a39e3c3fca2e00e6fd4094ed95e81b60a7f0fce5eb64c7b580f05f354bd3b7c909805b3d2f8df632366199f2bc6d89166e823953771fdf09a7cff18fd657426db3af9489e1154ce90806494e153c5473b747087eb5ceffdb3f71c82950dd694c9cb9f62b5d6a1bb6f985cf27ee1cc4c59c6cd919c639deb0c5c8b0fea41efe4e89ba77cd0a628a4e554a34ee1a79ecf26f6a643f3a06dffbc408c87e6161c97eca8dec6730cf259ae4bb1d5513f9d8985ba80d5ca65d8836ee19e28cf71db49322e57b93dd59b7fdc3864999d3f81d9e36e9ae654189e01484e1ec68eedbd7b42b0dea9b2051e64eaca3f7f86924acb11fe1fef33b291e82dba44419cb768c4e3ab09fcebdef25e3710665eb9248810538bd6a8f49f8829a01f1170b867e9973c1dde1d3234b5b5ed0290544c210763c12d717320373046af9a926ba174fae1871f30142bd56d1f0d5b1a885b4e87be72e89d40114026acdde01fa98b4ed72fba8d0025f7bfa6e26fbfe78a2ef4c1094b1ffc32e631743cfe5dcb6eddd76aef4b59e288586143c25f4fdea4cb51979fc77b6b1678838528d1d5d486103876425d4923cb5adf155b6466c3a1785bd54d1c86d7c2fe2f87c97adda0f330925498c403e0f4db203533fa8413ad45c6e20ec14e425c9e1ae2b2a1ab277d19e528217479a0a9ddba1ac70a957002bfb6c373c3290abfdaeb9f12afb43f5420db957484da35f6926dcc19eb6c11732e3b70b867601772eace400b1bdb810db349e096dbac1ddbd7393da6e497d0c77c6dd022412667542e4f4495727b6077ea0a2b49f28e1ac1a5e3bfa81e9175d6e8340ac8c7d011033a5364f5551f923b1c1e9d7b0d4611bef612b22330eb67328837f63b4990bba14c36bcb4d44a3c05f8af695bb77af688130892543e01cbec0de70827a86cc3bfbbffd3a8ea9c21f88d61de23d922518eec14198cebdecf1cfc996b1e78bc954867415a255b1c96f31a37048b5f93bfc18daa075fb1f9e15060c453090967f2aface1d9f2225b53e2203b50f8e015030bc2186ff2c09c0749f2c49f68667d24d07b24593abadfc7f9f718ecb8b22cf3e8560ec0d61a3f1915dec7f29883097c1a8ab89dd2c0d6409465c83eed2000b4596881121088956beb8f3d341887677a247c231b4105ec4657eb0786fc2ee924d27a55d11ffb513de346359c52da4370bcceed6f35b5a18a577d7905ddb4e5a5dbf8157d37777fc05af6271177619d6c0adddc433acafe870f1e23528c89a59b9945ebc96acc8cdcdcf479f9d48992fd0e42709f2875a003f1e25f5ed3cb442de2c2c2b5f9a7837e480a74e3463978bed1846ea1043bcf497e8d2fc22aaf86d3279846159f37f5bd98f0b7484d56e4c5be8da1d84f1067e6066fc8089d7c04a13ce60854b8359164a1f3fb7621e06fae1abe32d0210044d277418b63b2f232f664dca7e34e4c7a024660f245ee96a8674124ad92316e27baddf2dd9684fd1bb9c8bd1b70b796badeb6665ebf5b3ccabbf73b66a03be15d560f727651c93772a042b6a28f52c692c
01a2acb5-b841-7000-a2d3-103bd37ce87e	registry password	49d2b9d5	\\xecb6e4075f12cbf9a83411fe218ae0196dff01b6ecb22ec018e164bebdd2af78213fd3ce32ba34abc3f34c5f504d78a693135a5642d8c2ae274b80bd4cd0b07f786a5cda97888b46b744a17220b57b6ade54f6ef8e29f532
01a2acb5-cbcc-7001-a32f-99ccd20ca4df	manifests 1	49d2b9d5	\\x82924f2e923031b22775d61a7ba9e6eaa700fac4b09c965c122d84a0a8713607cab5863cd372f73d1f1115236e82e6e68bac9d57b2fdd6644de58eac44e2df4214e080af50d7761c922c3cac15870e37f30c43f7ef89dd810f3a8aed45c912936c065a21110625f917040c94eba1a99e4219ead167393b515d3712d547bbf4f9320b004d1bfbd012bcc55c120273bafed7943e563513897e1ded7d82124b0440c4bbae4e55599976a3172cd7aa4513cb979743c34815f745f2227459f5804a550fb75e1a38a7aefbeee8e0439c25caee1f1ac95eccac19b21ffb6decd3d3cd89c4ae75ff8723ce85f0253e5e1bf12856f1345ec8e65eecece9c56963f94648f66da7f7db0c9f65f0e2c6afa25c31707bc7198d7a9798f3dcfbf001fb156790b8b4cb95d89aff594faf5371263417e7d73f631128891c55b8be34bf49e46c14919fdcc55c89d28193ecf12f7fc0b7919473cb483d7cac67580feb7cdda24b02eb06fb0257625c82e117217b50f5f68c7855695f08ad51
01a2acb5-d8c7-7001-a061-841ef03cce82	manifests 1	49d2b9d5	\\x761656fd12ef10aea2dae50b2aa0918037db44830ab784f47aea385c0c2a353bdecc2cf76a9db14dc11cbf55b6a74c5b7e48fce66223273cccd5c849ebfbc3352a88f2935637fad8feaf6421a71f4f08781d171f8e1ee037822ee62916ab34ac6e70ddf1f6160feb278b2d61f03d62f76f49e837aa75695a206d6e666269b0910af9fd3949709644c23178c7b5757ea07d788aa3d793999c048b667f288d63339880f22d22349f7907b3ad8e03abc00b335a8e1d0c37d1a4e43ccb157e06c028de8e63fc24907908567b79bdeebf7badb29e4b341c290e0f81e3e7e62f7cbdde18aa7862f83c3d7fde5f4454243cb1330b90b3d6eaff539d5ab585027b0459d67caff06a2e0ceb70343525746ec08ff3b3e4f503e502e4f67dcb60a24dee2395f87e47a1be57063546a7c3fea6afc37076193e12cb6beb5825cbee615ef423d3ac6a731bcf7428f76fffdc7ac7c51e5a338dcba0e574232eaa10b49e326d47bde0b00f6f33ed10613e86c9630536afd2a11cd81a47c8
0f2a81d9-c335-4025-3a43-14886699f6ec	081192bc-e039-45a1-bce5-8edb99d4b10d	49d2b9d5	\\x512d4c30ea3fc8bc307022e5753af547e1ef2252ffb0c8a41445a4d4fbbbaeb72aa0137d9c4f3c0a13f7074865300abe2df1bd96d8259f990d3ac1d13d96b116d3e021d852c00a9c50b93f4fbd9a12756efaff213ce78936a28f63de3e29a4ef23ad75757a41f92243109212328e36cff64f6e39d3b13abf36638d0bf98b20bf033f2fb7adf1c3b180c2cc9bb3317cc199530c5f54b87dab21378af090e1fdd2ff4d4b8541486cb08faecef0442ba58af979b3dbf9aa5cec5beb0e9d0c
01a2acb5-cbcc-7001-a32f-99ccd20ca4df	manifests 2	49d2b9d5	\\xe14ecd8376f5efb9256b79cb4bc02d25b5d5548d94a8508f2fadad05b4a3b0d6426d3190a052200b9e7a50d6c722d60e46066625e964298cb6d27d229b97b84dd1885400aa3f962b3d16d4e6d1e13dc46dc379f5064d47d027770d83e5362e6399cc974b092779768e5247394d5181baefd84c73dbe56b6bec5842e7b881c812178206d06c09e24f8dd74feaadc504ba741e9e0ce2d4cef1ccee44c6033166398ae531fd10447e715bce5824c4685feca9fe41ceeec354d11b4d56c35e018053aede832393c257ee141434577259504a2298207793a6e1f667f3a276a0d71f8e9858f6a2d1399bb90b5f76ead3ae40ef50dcb43638c762edc1c70cbfe7cac3616d274634b05ddd136ed9b52fc8e85524871cf88bafb8f29b1561ca38b79e0fc24a0b2926d14d661d4db99b2d07941c3059378056b764dc2ed70e5b266248fa593fa7b852cc3da1abf6430f6e768e2c88fe698a4c8c7a3d4d64ab2ba3afe7eb5ff7d1f9f426676b725f6e1d702d535c5ae08c8bc70be8
\.


--
-- Data for Name: tenants; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.tenants (name, record) FROM stdin;
acme	{"name":"acme","quota":{"applications":10,"cpu":16000},"storage_user":null,"is_suspended":false,"is_forced":false,"generation":0,"lagging":[],"suspend_time":null,"revision":1}
late	{"name":"late","quota":{},"storage_user":null,"is_suspended":true,"is_forced":false,"generation":1,"lagging":[],"suspend_time":1798193931627,"revision":0}
\.


--
-- Data for Name: tokens; Type: TABLE DATA; Schema: public; Owner: berth
--

COPY public.tokens (id, name, credential, request_id, digest, revoke_time, revoke_request_id, writes, body) FROM stdin;
01a2acb5-ecb3-730e-9f93-780b8fcd2112	ci	sha256:6c282263a50197d4b4afff5360eea4732d7b6583062d19e04f7cc548ae47ee14	cli-fac6fe432c19a6a5eaee21128b48d95e	4658584911329144264	\N	\N	1	\\x0a02636910021a0461636d65322430316132616362352d656362332d373330652d396639332d3738306238666364323131323a13616e6f6e796d6f7573403132372e302e302e31420c088d86b9d90610c0a190ea01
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

\unrestrict iJq6kpnVcg26DptK04bfw8kOotp48r7hHWaBwYnHed1XE31AqxGrjbsbw4xDDiM

