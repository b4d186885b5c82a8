/*
 * paths.c
 *		An archive keeps its lineage through a rename, so whoever knows that still finds it.
 *
 * That is how a standby, a backup, or an edge that crashed meanwhile reads its cold rows.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "cloud/paths.h"
#include "fleet/vet.h"

const char *
ced_paths_locate(const Ced__TableRef *table)
{
	const CedArchive *archive;
	ListCell *cell;

	ced_vet_path(table->path);
	if (table->lineage == 0 ||
		((archive = ced_archive_find(table->path, GetActiveSnapshot())) != NULL &&
		 archive->version.lineage == table->lineage))
		return table->path;
	foreach(cell, ced_archives_matching(NULL, GetActiveSnapshot()))
		if (((CedArchive *) lfirst(cell))->version.lineage == table->lineage &&
			((CedArchive *) lfirst(cell))->role == GetUserId())
			return ((CedArchive *) lfirst(cell))->path;
	return table->path;
}

static bool
may_use(List *grants, const char *path)
{
	return ced_grant_for(grants, path) != NULL || superuser();
}

void
ced_paths_check(const char *path)
{
	if (!may_use(ced_grants_of(GetUserId()), path))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("role \"%s\" has not been given this path with ced.allow_archive()",
					   GetUserNameFromId(GetUserId(), false)));
}

static int
latest_first(const ListCell *a, const ListCell *b)
{
	return timestamp_cmp_internal(((const CedArchive *) lfirst(b))->as_of,
								  ((const CedArchive *) lfirst(a))->as_of);
}

void
ced_paths_list(const char *prefix, Ced__SurveyResult *result)
{
	List *archives = ced_archives_matching(psprintf("%s.*", prefix), GetActiveSnapshot());
	List *grants = ced_grants_of(GetUserId());
	ListCell *cell;

	list_sort(archives, latest_first);
	result->paths = palloc(list_length(archives) * sizeof(char *));
	foreach(cell, archives)
	{
		const CedArchive *archive = lfirst(cell);

		if (archive->version.token != 0 && may_use(grants, archive->path))
			result->paths[result->n_paths++] = archive->path;
	}
}

void
ced_paths_move(CedArchive *archive, const char *path)
{
	if (strcmp(archive->path, path) == 0)
		return;
	ced_paths_check(path);
	ced_archive_lock(path, false);
	if (ced_archive_find(path, SnapshotSelf) != NULL)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT), errmsg("another archive has that path"));
	ced_archive_rename(archive, path);
}
