/*
 * supply.c
 *		The edge's dealings with a cache.
 *
 * The edge keeps no record of a cache, which may lose anything at any time, but surveys it on
 * each visit.  Only what that survey showed is ever dropped, so a later upload is safe.
 */
#include "postgres.h"

#include <unistd.h>

#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/lock.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "format/file.h"
#include "replica/supply.h"
#include "replica/survey.h"
#include "server/background.h"
#include "store/heat.h"
#include "store/segments.h"

/* Until the next visit, when one has had to spare something */
#define SPARED_MS 1000

/* SQL's advisory locks have 1 or 2 in this field of their tags. */
#define UPLOADS_LOCK_SPACE 0xced

/*
 * An empty file, because a catalog row would be lost with its transaction, and the upload
 * would not.  Losing it only leaves dead segments to the cloud's eviction.
 */
static void
note_link(const CedReplica *cache)
{
	char *path = psprintf(CED_LINKS_DIRECTORY "/%u/%u/%u", MyDatabaseId,
						  ced_link_endpoint(cache->link)->id.server, cache->owner);

	if (access(path, F_OK) != 0)
		ced_file_create(path, "", 0);
}

List *
ced_supply_links(void)
{
	List *links = NIL;
	ListCell *cell;
	ListCell *owner;

	foreach(cell, ced_background_dropped_databases(ced_file_list_numbered(CED_LINKS_DIRECTORY)))
		(void) rmtree(psprintf(CED_LINKS_DIRECTORY "/%u", lfirst_oid(cell)), true);

	foreach(cell, ced_file_list_numbered(psprintf(CED_LINKS_DIRECTORY "/%u", MyDatabaseId)))
	{
		Oid server = lfirst_oid(cell);
		char *directory = psprintf(CED_LINKS_DIRECTORY "/%u/%u", MyDatabaseId, server);

		if (!SearchSysCacheExists1(FOREIGNSERVEROID, ObjectIdGetDatum(server)) ||
			!ced_is_our_server(server))
			(void) rmtree(directory, true);
		foreach(owner, ced_file_list_numbered(directory))
		{
			CedLink *link = ced_link_get(server, lfirst_oid(owner));

			if (link != NULL)
				links = list_append_unique_ptr(links, link);
		}
	}
	return links;
}

/* A transaction that may upload rows of its own has a share of this lock. */
static LOCKTAG
uncommitted_uploads_tag(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, 0, 0, UPLOADS_LOCK_SPACE);
	return tag;
}

CedRefusal
ced_supply_begin(CedSupply *supply, CedLink *link, Oid relid)
{
	Ced__Survey question = CED__SURVEY__INIT;
	LOCKTAG tag = uncommitted_uploads_tag();
	CedRefusal refusal;

	*supply = (CedSupply){.cache = {.link = link, .ref = ced_link_table_ref(relid, "")},
						  .report = CED__SURVEY__INIT};
	question.list = true;
	if ((refusal = ced_replica_ask(&supply->cache, &question, &supply->held)).text != NULL)
		return refusal;
	supply->report.tables = palloc(supply->held->n_tables * sizeof(Ced__CachedTable *));
	supply->may_drop = !RecoveryInProgress() &&
					   LockAcquire(&tag, ExclusiveLock, false, true) != LOCKACQUIRE_NOT_AVAIL;
	if (supply->may_drop)
		LockRelease(&tag, ExclusiveLock, false);
	return refusal;
}

/* Adds to the report on a table that the survey has listed.  Returns what the cache has of it. */
static CedSegmentSet
report_table(CedSupply *supply, Ced__CachedTable **listed, const CedSegmentSet *own)
{
	Ced__CachedTable *table = *listed;
	CedSegmentSet held = {0};
	CedEntryWriter entries = {0};

	ced_survey_read(&held, table->segments, true);
	ced_set_sort(&held);
	initStringInfo(&entries.out);
	ced_foreach_segment(file, &held.segments)
	{
		Ced__ArchiveSegment entry = ced_entry_of(file, CED__ARCHIVE_SEGMENT__STATE__CACHED);

		if (ced_set_find(own, &file->id) != NULL)
			entry.idle_seconds = ced_idle_seconds(file);
		else if (supply->may_drop)
			entry.state = CED__ARCHIVE_SEGMENT__STATE__GONE;
		else
		{
			ced_background_request(CED_TASK_UPLOAD, SPARED_MS);
			continue;
		}
		ced_entry_write(&entries, entry);
	}

	Assert(supply->report.n_tables < supply->held->n_tables);
	table = supply->report.tables[supply->report.n_tables++] =
		ced_message_new(&ced__cached_table__descriptor);
	table->relation = (*listed)->relation;
	table->path = pstrdup(own->path);
	table->segments = ced_binary(entries.out.data, entries.out.len);
	*listed = NULL;
	return held;
}

bool
ced_supply_is_wanted(const CedTable *table, const CedSegmentInfo *segment)
{
	CedHeat heat = ced_heat_get(&segment->id);

	return ced_has_file(segment) && !heat.damaged &&
		   ced_upload_is_wanted(table->options.sync, heat.scans);
}

/* A table that is archived has no files for the cache. */
CedSegmentList
ced_supply_compare(CedSupply *supply, const CedTable *table, Snapshot snapshot)
{
	const CedReplica *cache = ced_replica_of(table, false);
	CedSegmentSet own = {.path = cache->ref->path};
	CedSegmentSet held = {0};

	Assert(cache->link == supply->cache.link || OidIsValid(supply->cache.ref->relation));
	if (table->options.sync != CED_SYNC_ARCHIVE)
	{
		const CedSegmentList *list = ced_manifest_list(table->relid, snapshot);

		ced_foreach_segment(segment, list)
			if (ced_has_file(segment))
				*ced_segments_append(&own.segments) = *segment;
		ced_set_sort(&own);
	}
	for (size_t i = 0; i < supply->held->n_tables; i++)
		if (supply->held->tables[i] != NULL && supply->held->tables[i]->relation == table->relid)
			held = report_table(supply, &supply->held->tables[i], &own);
	if (held.segments.count > 0)
		note_link(cache);
	ced_foreach_segment(file, &own.segments)
	{
		supply->wants_any |= ced_supply_is_wanted(table, file);
		file->ndeleted = 0; /* which a cache knows nothing of */
		ced_heat_set_cached(&file->id, ced_set_has(&held, file));
	}
	return ced_set_difference(&own, &held, true);
}

CedRefusal
ced_supply_report(CedSupply *supply, List *existing)
{
	Ced__CachedTable **tables = supply->held->tables;
	Ced__SurveyResult *result;

	for (size_t i = 0; !OidIsValid(supply->cache.ref->relation) && i < supply->held->n_tables; i++)
		if (tables[i] != NULL && !list_member_oid(existing, tables[i]->relation))
			report_table(supply, &tables[i], &(CedSegmentSet){.path = ""});
	return supply->report.n_tables > 0 ? ced_replica_ask(&supply->cache, &supply->report, &result)
									   : (CedRefusal){0};
}

CedRefusal
ced_supply_upload(CedUpload *upload)
{
	CedRefusal refusal;

	note_link(upload->replica);
	refusal = ced_upload(upload);
	if (upload->is_done)
		ced_heat_set_cached(&upload->segment->id, true);
	return refusal;
}

int64
ced_supply_now(CedTable *table)
{
	const CedReplica *cache = ced_replica_require(table);
	LOCKTAG tag = uncommitted_uploads_tag();
	const char *problem = NULL;
	CedSupply supply;
	CedSegmentList missing;
	int64 uploaded = 0;
	int refused = 0;

	ced_refusal_raise(ced_supply_begin(&supply, cache->link, table->relid), "upload", cache);
	missing = ced_supply_compare(&supply, table, SnapshotSelf);
	ced_refusal_raise(ced_supply_report(&supply, NIL), "upload", cache);
	(void) LockAcquire(&tag, ShareLock, false, false);
	while (missing.count > 0)
	{
		CedUpload upload = {.replica = cache, .segment = &missing.items[--missing.count]};
		CedRefusal refusal = ced_supply_upload(&upload);

		uploaded += upload.is_done;
		if (refusal.sqlstate == CED_ERRCODE_NO_ROOM)
		{
			problem = refusal.text;
			refused++;
		}
		else if (refusal.text != NULL)
			ced_refusal_raise(refusal, "upload", cache);
		else if (!upload.is_done)
			ced_store_source(table, upload.segment, NULL); /* explains the missing file */
	}
	if (refused > 0)
		ereport(WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg_plural("%d segment of table \"%s\" was not uploaded: %s",
							  "%d segments of table \"%s\" were not uploaded: %s", refused, refused,
							  cache->name, problem));
	return uploaded;
}
