/*
 * request.c
 *		All that a cloud does with a request, from the envelope to the files.
 *
 * An input is a sealed request.  The reply must be one that an edge can open, and
 * another role's file must survive.
 */
#include "postgres.h"

#include "cloud/cache.h"
#include "cloud/request.h"
#include "driver.h"
#include "format/file.h"
#include "format/packing.h"
#include "leases.h"
#include "store/segment_set.h"

static void
add_request(Ced__Request request)
{
	StringInfoData seed;

	request.base = ((Ced__Request) CED__REQUEST__INIT).base;
	request.call = ced_message_new(&ced__call_id__descriptor);
	request.table = lease_host.table;
	initStringInfo(&seed);
	ced_message_seal(&seed, &request.base);
	fuzz_add_seed(&seed);
}

static void
add_survey(int i)
{
	Ced__Survey survey = CED__SURVEY__INIT;
	Ced__CachedTable table = CED__CACHED_TABLE__INIT;
	CedSegmentInfo file = {.size = lease_segments[i].size};
	CedEntryWriter entries = {0};

	memcpy(&file.id, lease_segments[i].id.data, UUID_LEN);
	initStringInfo(&entries.out);
	ced_entry_write(&entries,
					ced_entry_of(&file, i % 2 == 0 ? CED__ARCHIVE_SEGMENT__STATE__GONE
												   : CED__ARCHIVE_SEGMENT__STATE__CACHED));
	table.path = "root.fuzz";
	table.segments = ced_binary(entries.out.data, entries.out.len);
	survey.list = true;
	survey.n_tables = 1;
	survey.tables = &(Ced__CachedTable *){&table};
	add_request((Ced__Request){.body_case = CED__REQUEST__BODY_SURVEY, .survey = &survey});
}

static void
add_other_requests(int i)
{
	Ced__Probe probe = CED__PROBE__INIT;
	Ced__Download download = CED__DOWNLOAD__INIT;
	Ced__Deposit deposit = CED__DEPOSIT__INIT;
	Ced__SegmentRef fresh = lease_segments[i];
	StringInfoData packed;

	probe.ids = fresh.id;
	add_request((Ced__Request){.body_case = CED__REQUEST__BODY_PROBE, .probe = &probe});
	download.segment = &lease_segments[i];
	download.offset = i;
	add_request((Ced__Request){.body_case = CED__REQUEST__BODY_DOWNLOAD, .download = &download});

	fresh.id = lease_segments[LEASE_SEGMENTS - 1].id;
	deposit.segment = &fresh;
	deposit.urgent = i % 2 == 0;
	deposit.data = ced_binary(lease_bytes[i].data, lease_bytes[i].len);
	add_request((Ced__Request){.body_case = CED__REQUEST__BODY_DEPOSIT, .deposit = &deposit});
	initStringInfo(&packed);
	ced_zstd_append(&packed, lease_bytes[i].data, fresh.size, fresh.size - 1, CED_QUICK);
	deposit.raw_length = fresh.size;
	deposit.data = ced_binary(packed.data, packed.len);
	add_request((Ced__Request){.body_case = CED__REQUEST__BODY_DEPOSIT, .deposit = &deposit});
	add_survey(i);
}

static void
add_lease(void *scene)
{
	const Ced__ScanSpec *spec;

	if (lease_send(*(int *) scene, &spec) != NULL)
		fuzz_add_seed(&lease_request);
}

void
target_setup(Random *random)
{
	lease_setup(random);
	for (int i = 0; i < LEASE_SCENES; i++)
		shim_try(add_lease, &i);
	for (int i = 0; i < LEASE_SEGMENTS; i++)
		add_other_requests(i);
}

static void
serve(void *arg)
{
	const CedCursor *in = arg;
	const char *problem;
	StringInfoData out;

	initStringInfo(&out);
	ced_serve_request(in->next, in->left, &out);
	FUZZ_REQUIRE((size_t) out.len <= CED_MAX_REPLY_BYTES);
	FUZZ_REQUIRE(ced_message_open(&ced__reply__descriptor, out.data, out.len, &problem) != NULL);
}

/* Nothing is observed: how far a lease gets depends on the clock. */
void
target_run(const char *bytes, size_t length)
{
	const char *problem;
	const Ced__Request *request =
		ced_message_open(&ced__request__descriptor, bytes, length, &problem);
	const char *directory = ced_cache_table_directory(lease_host.table);

	shim_try(serve, &(CedCursor){bytes, length, "the input"});
	FUZZ_REQUIRE(lease_other_role_is_intact());
	if (request != NULL && (request->body_case == CED__REQUEST__BODY_DEPOSIT ||
							request->body_case == CED__REQUEST__BODY_SURVEY ||
							list_length(ced_file_list(directory)) != LEASE_SEGMENTS - 1))
		lease_fill_cache();
}
