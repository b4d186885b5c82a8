/*
 * leases.c
 *		Stands in for the link, the catalog and the settings around a lease.
 */
#include "postgres.h"

#include <unistd.h>

#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "cloud/evict.h"
#include "server/background.h"
#include "cloud/admission.h"
#include "cloud/cache.h"
#include "cloud/request.h"
#include "format/damage.h"
#include "format/file.h"
#include "leases.h"
#include "server/settings.h"
#include "store/manifest.h"

#define OTHER_ROLES_FILE CED_CACHE_DIRECTORY "/1/3/0_0_0/00000000000000000000000000000000"

/* Bits of a scene */
#define PAGES 0x01
#define GROUPED 0x02
#define DELETIONS 0x04

Oid MyDatabaseId = 1;
int ced_cache_size = 1024;

StringInfoData lease_bytes[LEASE_SEGMENTS];
Ced__SegmentRef lease_segments[LEASE_SEGMENTS];
CedHost lease_host;
StringInfoData lease_request;

static CedPart parts[LEASE_SEGMENTS];
static Ced__ScanSpec *specs[LEASE_SCENES];
static uint64 deleted[3 * CED_PAGE_WORDS];

Oid
GetUserId(void)
{
	return 2;
}

int64
ced_admission_quota(Oid role)
{
	return PG_INT64_MAX;
}

uint32
ced_admission_lanes(void)
{
	return 2;
}

static void
refuse_archive(CedRequest *request)
{
	ced_refuse(ERRCODE_FEATURE_NOT_SUPPORTED, "archives need a server");
}

const CedReplicaKind ced_archive_replica = {.begin = refuse_archive};

void
ced_segments_sort(CedSegmentList *list)
{
	elog(ERROR, "a cloud compares no sets");
}

void
ced_agenda_wake(void)
{
}

List *
ced_background_dropped_databases(List *oids)
{
	return NIL;
}

bool
pg_verifymbstr(const char *mbstr, int len, bool noError)
{
	return pg_encoding_verifymbstr(PG_UTF8, mbstr, len) == len;
}

CedCall *
ced_link_send(CedLink *link, Ced__Request *request, uint32 fragment, bool bulky)
{
	CedCall *call = palloc0(sizeof(CedCall));

	ced__call_id__init(&call->id);
	request->call = &call->id;
	initStringInfo(&lease_request);
	ced_message_seal(&lease_request, &request->base);
	return call;
}

void
ced_call_reject(CedCall *call, const char *reason)
{
	call->reply = NULL;
	strlcpy(call->error, reason, CED_ERROR_BYTES);
}

static CedSource *
open_part(CedHost *host, const CedPart *part)
{
	return sample_source(lease_bytes[part->number].data, part->size, 512);
}

static void
make_segment(Random *random, int i)
{
	CedLayout layout = sample_layout(random);
	int nrows = i % 3 == 0 ? CED_PAGE_ROWS + 1 + 10 * i : 1 + 8 * i;
	CedPart *part = &parts[i];

	layout.chunk_pages = 1;
	initStringInfo(&lease_bytes[i]);
	*part = (CedPart){.nrows = nrows,
					  .chunk_rows = CED_PAGE_ROWS,
					  .ncolumns = SAMPLE_COLUMNS,
					  .min_time = PG_INT64_MIN,
					  .max_time = PG_INT64_MAX,
					  .is_file = true,
					  .number = i};
	part->checksum =
		ced_segment_write(&lease_bytes[i], sample_batch(random, SAMPLE_COLUMNS, nrows), &layout);
	part->size = lease_bytes[i].len;
	part->id.data[0] = 1 + i;
	ced__segment_ref__init(&lease_segments[i]);
	lease_segments[i].id = ced_binary(&part->id, UUID_LEN);
	lease_segments[i].size = part->size;
	lease_segments[i].checksum = part->checksum;
}

void
lease_setup(Random *random)
{
	const char *temporary = getenv("TMPDIR");
	char *directory = psprintf("%s/ced_fuzz.XXXXXX", temporary != NULL ? temporary : "/tmp");

	if (mkdtemp(directory) == NULL || chdir(directory) != 0)
		elog(ERROR, "could not enter \"%s\": %m", directory);
	ced_evict_init();
	lease_host.open = open_part;
	lease_host.table = ced_message_new(&ced__table_ref__descriptor);
	for (int i = 0; i < LEASE_SEGMENTS; i++)
		make_segment(random, i);
	for (int i = 0; i < LEASE_SCENES; i++)
		specs[i] = sample_spec(random, i & GROUPED);
	for (size_t i = 0; i < lengthof(deleted); i += 3)
		deleted[i] = random_bits(random);
	lease_fill_cache();
}

void
lease_fill_cache(void)
{
	char *directory = ced_cache_table_directory(lease_host.table);

	(void) rmtree(CED_CACHE_DIRECTORY, true);
	for (int i = 0; i < LEASE_SEGMENTS - 1; i++)
		ced_file_create(ced_cache_segment_path(directory, parts[i].id.data), lease_bytes[i].data,
						lease_bytes[i].len);
	ced_file_create(OTHER_ROLES_FILE, lease_bytes[1].data, lease_bytes[1].len);
}

bool
lease_other_role_is_intact(void)
{
	return access(OTHER_ROLES_FILE, F_OK) == 0;
}

CedLease *
lease_send(uint8 scene, const Ced__ScanSpec **spec)
{
	const int count = 2;
	CedPart *chosen = palloc(count * sizeof(CedPart));
	int32 *column_map = palloc(specs[scene]->n_columns * sizeof(int32));
	CedQueue *queue;

	*spec = specs[scene];
	for (size_t i = 0; i < (*spec)->n_columns; i++)
		column_map[i] = i < SAMPLE_COLUMNS ? (int32) i : -1;
	for (int i = 0; i < count; i++)
	{
		chosen[i] = parts[(scene / 8 + i) % LEASE_SEGMENTS];
		chosen[i].column_map = column_map;
		chosen[i].deleted = scene & DELETIONS ? deleted : NULL;
	}
	queue = ced_queue_create(ced_scan_create(*spec), chosen, count, NULL);
	for (int i = 0; i < queue->nparts; i++)
		ced_queue_set_cached(queue, queue->parts[i], true);
	return ced_lease_send(&lease_host, NULL, queue, 2 * count, scene & PAGES, false);
}
