/*
 * replace.c
 *		Lets a statement replace a row only where it could have updated it unseen.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "fdw/replace.h"
#include "write/unique.h"

static bool
writes_to_view(const CedPermission *asked)
{
	return (asked->requiredPerms & (ACL_INSERT | ACL_UPDATE)) != 0 &&
		   get_rel_relkind(asked->relid) == RELKIND_VIEW;
}

/* Whether row security, or a view with a check option or a barrier, may hide the stored row */
static bool
may_hide_rows(const EState *estate, const ResultRelInfo *result)
{
	bool hides = result->ri_WithCheckOptions != NIL;
	ListCell *cell;

	foreach(cell, ced_permissions(estate))
	{
		const CedPermission *asked = lfirst(cell);

		if (writes_to_view(asked))
		{
			Relation view = table_open(asked->relid, NoLock);

			hides |= RelationIsSecurityView(view);
			table_close(view, NoLock);
		}
	}
	return hides;
}

static bool
has_change_triggers(const ResultRelInfo *result)
{
	for (int i = 0; result->ri_TrigDesc != NULL && i < result->ri_TrigDesc->numtriggers; i++)
	{
		const Trigger *trigger = &result->ri_TrigDesc->triggers[i];

		if (trigger->tgenabled != TRIGGER_DISABLED &&
			(TRIGGER_FOR_UPDATE(trigger->tgtype) || TRIGGER_FOR_DELETE(trigger->tgtype)))
			return true;
	}
	return false;
}

/* The statement may reach its table through views, each of which is checked for another role. */
static bool
may_update(const EState *estate, Oid relid)
{
	ListCell *cell;

	foreach(cell, ced_permissions(estate))
	{
		const CedPermission *asked = lfirst(cell);
		Oid role = OidIsValid(asked->checkAsUser) ? asked->checkAsUser : GetUserId();

		if (((asked->relid == relid && (asked->requiredPerms & (ACL_INSERT | ACL_UPDATE)) != 0) ||
			 writes_to_view(asked)) &&
			pg_class_aclcheck(asked->relid, role, ACL_UPDATE) != ACLCHECK_OK &&
			pg_attribute_aclcheck_all(asked->relid, role, ACL_UPDATE, ACLMASK_ALL) != ACLCHECK_OK)
			return false;
	}
	return true;
}

CedDuplicates
ced_choose_duplicates(EState *estate, ResultRelInfo *result, CedWriter *writer)
{
	const ResultRelInfo *named =
		result->ri_RootResultRelInfo != NULL ? result->ri_RootResultRelInfo : result;
	CedDuplicates duplicates = ced_writer_table(writer)->options.duplicates;

	if (duplicates != CED_DUPLICATES_REPLACE)
		return duplicates;

	/* The stored row may be hidden, and then it must not show whether it is equal either. */
	if (may_hide_rows(estate, result))
		return CED_DUPLICATES_ERROR;
	if (!may_update(estate, RelationGetRelid(named->ri_RelationDesc)))
		ced_unique_forbid_replacing(
			ced_unique_get(writer),
			"To replace a row by a different one, a role needs the UPDATE privilege on the table.");
	else if (has_change_triggers(result) || has_change_triggers(named))
		ced_unique_forbid_replacing(
			ced_unique_get(writer),
			"Replacing the row would bypass the table's UPDATE or DELETE triggers. Use INSERT ... ON CONFLICT DO UPDATE.");
	return duplicates;
}
