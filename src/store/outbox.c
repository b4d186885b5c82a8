/*
 * outbox.c
 *		A directory for each table, with the files "next", "commit", and one for each merge.
 *
 * Each file ends with its CRC, mixed with the server's stamp.  None is synced.
 */
#include "postgres.h"

#include <fcntl.h>
#include <math.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/file_perm.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "format/file.h"
#include "format/kernels.h"
#include "store/outbox.h"
#include "store/shipment.h"
#include "store/stamp.h"

/* A merge is noted before it commits, so its result may be unseen for a while. */
#define MERGE_COMMIT_SECONDS 600

/* What the files have of a segment */
typedef struct Entry
{
	pg_uuid_t id;
	int64 min_time;
	int64 max_time;
	int64 ndeleted;
} Entry;

static char *
database_directory(void)
{
	return psprintf(CED_LINKS_DIRECTORY "/%u/outbox", MyDatabaseId);
}

static char *
directory_of(Oid relid)
{
	return psprintf("%s/%u", database_directory(), relid);
}

static char *
path_of(Oid relid, const char *name)
{
	return psprintf("%s/%s", directory_of(relid), name);
}

static char *
merge_path(Oid relid, const pg_uuid_t *id)
{
	char name[CED_ID_CHARS];

	ced_id_format(id, name);
	return path_of(relid, name);
}

/* A full disk must not stop archiving, which is what makes room.  So this raises no error. */
static bool
put(Oid relid, const char *path, StringInfo bytes)
{
	const int flags = O_WRONLY | O_CREAT | O_TRUNC | PG_BINARY;
	uint32 check = ced_kernels->crc(bytes->data, bytes->len) ^ ced_stamp();
	char *temporary = psprintf("%s.new", path);
	int fd = OpenTransientFile(temporary, flags);
	bool is_written;

	if (fd < 0 && pg_mkdir_p(directory_of(relid), pg_dir_create_mode) == 0)
		fd = OpenTransientFile(temporary, flags);
	CED_APPEND(bytes, check);
	is_written = fd >= 0 && write(fd, bytes->data, bytes->len) == bytes->len;
	if (fd >= 0 && CloseTransientFile(fd) == 0 && is_written && rename(temporary, path) == 0)
		return true;
	(void) unlink(temporary);
	(void) unlink(path);
	return false;
}

static bool
get(const char *path, CedCursor *in)
{
	int fd = OpenTransientFile(path, O_RDONLY | PG_BINARY);
	struct stat status;
	char *bytes = NULL;
	uint32 check;
	bool is_read;

	if (fd < 0)
		return false;
	is_read = fstat(fd, &status) == 0 && status.st_size >= (off_t) sizeof(check) &&
			  AllocSizeIsValid(status.st_size) &&
			  read(fd, bytes = palloc(status.st_size), status.st_size) == status.st_size;
	CloseTransientFile(fd);
	if (!is_read)
		return false;
	*in = (CedCursor){bytes, status.st_size - sizeof(check), path};
	memcpy(&check, bytes + in->left, sizeof(check));
	return check == (ced_kernels->crc(bytes, in->left) ^ ced_stamp());
}

static void
append_segments(StringInfo out, const CedSegmentList *list)
{
	CED_APPEND(out, list->count);
	ced_foreach_segment(segment, list)
	{
		Entry entry = {segment->id, segment->min_time, segment->max_time, segment->ndeleted};

		CED_APPEND(out, entry);
	}
}

static void
take_segments(CedCursor *in, CedSegmentSet *set)
{
	int count;

	CED_READ(in, count);
	for (int i = 0; i < count; i++)
	{
		Entry entry;

		CED_READ(in, entry);
		*ced_segments_append(&set->segments) =
			(CedSegmentInfo){.id = entry.id,
							 .min_time = entry.min_time,
							 .max_time = entry.max_time,
							 .ndeleted = (uint32) entry.ndeleted};
	}
	ced_set_sort(set);
}

CedOutbox
ced_outbox_read(Oid relid)
{
	CedOutbox outbox = {0};
	CedCursor in;

	if (!get(path_of(relid, "next"), &in))
		return outbox;
	CED_READ(&in, outbox.started);
	CED_READ(&in, outbox.seconds);
	CED_READ(&in, outbox.is_surveyed);
	take_segments(&in, &outbox.next);
	return outbox;
}

void
ced_outbox_write(Oid relid, const CedOutbox *outbox)
{
	StringInfoData out;
	CedCursor old;

	initStringInfo(&out);
	CED_APPEND(&out, outbox->started);
	CED_APPEND(&out, outbox->seconds);
	CED_APPEND(&out, outbox->is_surveyed);
	append_segments(&out, &outbox->next.segments);

	/* Idle tables must not wear the disk. */
	if (!get(path_of(relid, "next"), &old) || old.left != (size_t) out.len ||
		memcmp(ced_cursor_take(&old, old.left), out.data, out.len) != 0)
		(void) put(relid, path_of(relid, "next"), &out);
}

bool
ced_outbox_put_commit(Oid relid, const CedParcel *parcel)
{
	const CedSegmentSet *result = &parcel->result;
	size_t path_length = strlen(result->path);
	StringInfoData out;

	initStringInfo(&out);
	CED_APPEND(&out, parcel->base_token);
	CED_APPEND(&out, path_length);
	appendStringInfoString(&out, result->path);
	ced_entry_append(&out, &result->version.base);
	CED_APPEND(&out, parcel->values);
	CED_APPEND(&out, result->as_of);
	CED_APPEND(&out, result->description_crc);
	append_segments(&out, &result->segments);
	appendBinaryStringInfo(&out, (const char *) parcel->bytes.data, (int) parcel->bytes.len);
	return put(relid, path_of(relid, "commit"), &out);
}

bool
ced_outbox_get_commit(Oid relid, const CedSegmentSet *archive, CedParcel *parcel)
{
	CedSegmentSet *result = &parcel->result;
	size_t path_length;
	CedCursor in;

	*parcel = (CedParcel){.result.path = archive->path};
	if (!get(path_of(relid, "commit"), &in))
		return false;
	CED_READ(&in, parcel->base_token);
	CED_READ(&in, path_length);
	if (parcel->base_token != archive->version.token || path_length != strlen(archive->path) ||
		memcmp(ced_cursor_take(&in, path_length), archive->path, path_length) != 0)
		return false;
	result->version = *(Ced__Version *) ced_entry_take(&in, &ced__version__descriptor);
	CED_READ(&in, parcel->values);
	CED_READ(&in, result->as_of);
	CED_READ(&in, result->description_crc);
	take_segments(&in, result);
	parcel->bytes.len = in.left;
	parcel->bytes.data = (uint8 *) ced_cursor_take(&in, in.left);
	return true;
}

void
ced_outbox_drop_commit(Oid relid)
{
	(void) unlink(path_of(relid, "commit"));
}

void
ced_outbox_put_merge(Oid relid, const pg_uuid_t *id, const Ced__Merge *merge)
{
	StringInfoData out;

	initStringInfo(&out);
	ced_message_append(&out, &merge->base);
	(void) put(relid, merge_path(relid, id), &out);
}

Ced__Merge *
ced_outbox_get_merge(Oid relid, const pg_uuid_t *id)
{
	CedCursor in;
	size_t length;

	if (!get(merge_path(relid, id), &in))
		return NULL;
	length = in.left;
	return ced_message_unpack(&ced__merge__descriptor, ced_cursor_take(&in, length), length);
}

void
ced_outbox_drop_merge(Oid relid, const pg_uuid_t *id)
{
	(void) unlink(merge_path(relid, id));
}

/* Appends the results of the noted merges, with only their ids. */
static void
list_merges(Oid relid, CedSegmentList *list)
{
	foreach_ptr(const char, name, ced_file_list(directory_of(relid)))
	{
		pg_uuid_t id;
		const char *rest = ced_id_parse(name, &id);

		if (rest != NULL && *rest == '\0')
			*ced_segments_append(list) = (CedSegmentInfo){.id = id};
	}
}

CedSegmentSet
ced_outbox_merges(Oid relid)
{
	CedSegmentSet results = {0};

	list_merges(relid, &results.segments);
	ced_set_sort(&results);
	return results;
}

void
ced_outbox_tidy(Oid relid, const CedSegmentSet *own, const CedSegmentSet *archive)
{
	CedSegmentList results = ced_outbox_merges(relid).segments;

	ced_foreach_segment(result, &results)
	{
		struct stat status;

		if (ced_set_has(archive, result) ||
			(ced_set_find(own, &result->id) == NULL &&
			 stat(merge_path(relid, &result->id), &status) == 0 &&
			 fabs(difftime(time(NULL), status.st_mtime)) > MERGE_COMMIT_SECONDS))
			ced_outbox_drop_merge(relid, &result->id);
	}
}

void
ced_outbox_keep(List *relids)
{
	foreach_oid(relid, list_difference_oid(ced_file_list_numbered(database_directory()), relids))
		(void) rmtree(directory_of(relid), true);
}

CedStages
ced_stages_read(const CedTable *table)
{
	CedStages stages = {0};

	if (table->options.sync != CED_SYNC_ARCHIVE)
		return stages;

	/* In this order, since a segment leaves the outbox only when it has arrived. */
	stages.under_way = ced_outbox_read(table->relid).next;
	list_merges(table->relid, &stages.under_way.segments);
	ced_set_sort(&stages.under_way);
	stages.archive = ced_shipment_list(table, SnapshotSelf);
	return stages;
}

CedStage
ced_stage_of(const CedStages *stages, const CedSegmentInfo *segment)
{
	if (ced_set_has(&stages->archive, segment))
		return CED_ARRIVED;
	return ced_set_find(&stages->archive, &segment->id) != NULL ||
				   ced_set_find(&stages->under_way, &segment->id) != NULL
			   ? CED_UNDER_WAY
			   : CED_UNSENT;
}
