/*
 * cache_replica.c
 *		A replica that may be partial, is evicted and is not logged.
 *
 * It is a directory of the calling role's.  A segment gets its name there once it has been
 * read and found whole, and what a crash damages after that becomes a miss.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "miscadmin.h"
#include "utils/memutils.h"

#include "cloud/evict.h"
#include "cloud/request.h"
#include "format/damage.h"
#include "format/file.h"
#include "store/segment_set.h"

#define NAME "the uploaded segment"

static void
begin(CedRequest *request)
{
	request->directory = ced_cache_table_directory(request->message->table);
}

static bool
holds(CedRequest *request, const uint8 *id)
{
	return access(ced_cache_segment_path(request->directory, id), F_OK) == 0;
}

static CedSource *
open_segment(CedRequest *request, const Ced__SegmentRef *segment, bool to_scan)
{
	char *path = ced_cache_segment_path(request->directory, segment->id.data);

	if (to_scan)
		ced_cache_touch(path, ced_cache_now());
	return ced_file_open(path, "a cached segment", segment->size);
}

static Ced__CachedTable *
list_table(const char *directory, Oid relation)
{
	Ced__CachedTable *table = ced_message_new(&ced__cached_table__descriptor);
	CedEntryWriter entries = {0};
	MemoryContext caller;
	ListCell *cell;

	initStringInfo(&entries.out);
	caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "ced cached files", ALLOCSET_DEFAULT_SIZES));
	foreach(cell, ced_cache_list_table(directory))
	{
		const CedCachedFile *file = lfirst(cell);

		ced_entry_write(&entries,
						ced_entry_of(&(CedSegmentInfo){.id = file->id, .size = (uint32) file->size},
									 file->whole ? CED__ARCHIVE_SEGMENT__STATE__CACHED
												 : CED__ARCHIVE_SEGMENT__STATE__LOOSE));
	}
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	table->relation = relation;
	table->segments = ced_binary(entries.out.data, entries.out.len);
	return table;
}

/* Drops the files that the edge no longer has, and counts its uses of the others. */
static void
apply_report(Ced__TableRef edge, const Ced__CachedTable *table)
{
	CedEntryReader entries = {
		.in = {(const char *) table->segments.data, table->segments.len, "the survey"},
		.of_cache = true};
	double now = ced_cache_now();
	char *directory;

	edge.relation = table->relation;
	directory = ced_cache_table_directory(&edge);
	while (entries.in.left > 0)
	{
		CedSegmentInfo file;
		const Ced__ArchiveSegment *entry = ced_entry_read(&entries, &file);
		char *path = ced_cache_segment_path(directory, file.id.data);

		CHECK_FOR_INTERRUPTS();
		if (entry->state == CED__ARCHIVE_SEGMENT__STATE__GONE)
		{
			ced_evict_file(ced_partial_path(directory, file.id.data, file.size));
			ced_evict_file(path);
		}
		else
			ced_cache_touch(path, now - entry->idle_seconds);
	}
	ced_evict_unused_table(directory);
	if (table->path[0] != '\0' && access(directory, F_OK) == 0)
		ced_cache_register(directory, table->path);
}

static void
survey(CedRequest *request, Ced__SurveyResult *result)
{
	const Ced__Survey *question = request->message->survey;
	const Ced__TableRef *edge = request->message->table;
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch = AllocSetContextCreate(caller, "ced report", ALLOCSET_DEFAULT_SIZES);
	List *names = question->list ? ced_file_list(ced_cache_role_directory()) : NIL;
	ListCell *cell;

	if (question->n_tables > CED_MAX_SURVEY_TABLES)
		ced_refuse(ERRCODE_PROGRAM_LIMIT_EXCEEDED, "the survey names too many tables");
	MemoryContextSwitchTo(scratch);
	for (size_t i = 0; i < question->n_tables; i++, MemoryContextReset(scratch))
		apply_report(*edge, question->tables[i]);
	MemoryContextSwitchTo(caller);

	result->tables = palloc(list_length(names) * sizeof(Ced__CachedTable *));
	foreach(cell, names)
	{
		char *directory = psprintf("%s/%s", ced_cache_role_directory(), (char *) lfirst(cell));
		CedEdgeTable table = ced_cache_table_of(directory);

		if (table.cluster == edge->cluster && table.database == edge->database &&
			(edge->relation == InvalidOid || table.relation == edge->relation))
			result->tables[result->n_tables++] = list_table(directory, table.relation);
	}
}

static void
admit(CedRequest *request, bool is_new)
{
	const Ced__Deposit *deposit = request->message->deposit;
	CedTallied newcomer = {.used_at = ced_cache_now() - deposit->idle_seconds,
						   .table = ced_cache_table_of(request->directory),
						   .size = deposit->segment->size};
	const char *problem;

	memcpy(&newcomer.id, deposit->segment->id.data, UUID_LEN);
	if (is_new && (problem = ced_evict_for(&newcomer, request->partial, deposit->urgent)) != NULL)
		ced_refuse(CED_ERRCODE_NO_ROOM, problem);
	if (is_new)
		ced_cache_register(request->directory, request->message->table->path);
	if (request->piece.len > 0 && !ced_evict_disk_has_room())
	{
		ced_evict_file(request->partial);
		ced_refuse(CED_ERRCODE_NO_ROOM, CED_DISK_IS_FULL);
	}
}

static void
complete(CedRequest *request, uint32 offset)
{
	const Ced__Deposit *deposit = request->message->deposit;
	struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}};
	CedSource *source;

	Assert(offset + request->piece.len == deposit->segment->size);
	if (!ced_partial_append(request->partial, request->piece, offset) ||
		(source = ced_file_open(request->partial, NAME, deposit->segment->size)) == NULL)
		ced_refuse(ERRCODE_DATA_CORRUPTED, NAME " was evicted");
	ced_segment_verify(ced_segment_open(source, deposit->segment->checksum), -1);

	/* Arriving is no use: the segment is as warm as it was on the edge. */
	clock_gettime(CLOCK_REALTIME, &times[1]);
	times[1].tv_sec -= Min(deposit->idle_seconds, times[1].tv_sec);
	(void) utimensat(AT_FDCWD, request->partial, times, 0);
	if (rename(request->partial,
			   ced_cache_segment_path(request->directory, deposit->segment->id.data)) != 0)
		ced_file_error("rename", request->partial);
}

const CedReplicaKind ced_cache_replica = {begin, holds,	   open_segment,  survey,
										  admit, complete, ced_evict_file};
