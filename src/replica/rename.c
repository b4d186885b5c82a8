/*
 * rename.c
 *		Option "path" says where the archive should be, and ced.shipment where it is.
 *
 * So ALTER needs no link, and can be rolled back.  Requests name the archive's lineage too, and
 * reach it whichever of the two paths it has.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "replica/ownership.h"
#include "replica/rename.h"
#include "replica/ship.h"

/* The archive is gone, or another gateway has taken it over. */
static CedRefusal
begin_anew(const CedTable *table)
{
	const CedSegmentList *own = ced_manifest_list(table->relid, SnapshotSelf);

	ced_foreach_segment(segment, own)
		if (ced_is_cold(segment))
			return (CedRefusal){
				ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
				"the table has cold rows in an archive that it no longer writes",
				"Drop option \"keep_local\" to fetch them, and the table begins a new archive."};
	ced_shipment_forget(table->relid);
	return (CedRefusal){0};
}

static CedRefusal
move(const CedTable *table, CedReplica *target, uint64 token)
{
	CedSegmentSet shipment = ced_shipment_list(table, SnapshotSelf);
	CedRefusal refusal = ced_ownership_check_path(table, table->options.path);
	Ced__Survey question = CED__SURVEY__INIT;
	Ced__SurveyResult *result;

	question.move = true;
	question.token = token;
	shipment.path = target->ref->path = table->options.path;
	if (refusal.text == NULL)
		refusal = ced_replica_ask(target, &question, &result);
	if (refusal.text == NULL)
		ced_shipment_write(table->relid, &shipment);
	else
	{
		refusal.text =
			psprintf("the archive cannot move to \"%s\": %s", table->options.path, refusal.text);
		refusal.hint = "Give the table another path, or the one that it had.";
	}
	return refusal;
}

CedRefusal
ced_rename_archive(const CedTable *table)
{
	CedSegmentSet shipment = ced_shipment_read(table);
	CedReplica *target;
	CedSurvey survey;
	CedRefusal refusal;

	/* A path that this transaction has set may yet be rolled back. */
	if (strcmp(shipment.path, ced_table_path(table)) == 0 || RecoveryInProgress() ||
		CheckRelationLockedByMe(table->rel, ShareRowExclusiveLock, true))
		return (CedRefusal){0};
	ced_ship_lock(table->relid);
	shipment = ced_shipment_read(table);
	target = ced_replica_require(table);
	if ((refusal = ced_survey(target, false, &survey)).text != NULL)
		return refusal;
	if (survey.set.version.token != 0 &&
		ced_ship_may_advance(table->relid, &shipment, &survey.set.version))
	{
		target->ref->lineage = survey.set.version.lineage;
		return move(table, target, survey.set.version.token);
	}

	/* A copy of the gateway renames it once it has recovered. */
	if (shipment.version.token != 0 && survey.set.version.token != 0 &&
		!ced_shipment_owns_epoch(table->relid, shipment.version.epoch))
		return refusal;
	return begin_anew(table);
}
