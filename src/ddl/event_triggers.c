/*
 * event_triggers.c
 *		ddl_command_start, table_rewrite, sql_drop and ddl_command_end, in core's order.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/event_trigger.h"
#include "utils/evtcache.h"

#include "compat.h"
#include "ddl/event_triggers.h"

bool
ced_event_triggers_apply(Node *statement, ProcessUtilityContext context)
{
	return context != PROCESS_UTILITY_SUBCOMMAND &&
		   command_tag_event_trigger_ok(CreateCommandTag(statement)) &&
		   (trackDroppedObjectsNeeded() || EventCacheLookup(EVT_DDLCommandStart) != NIL);
}

static bool
awaits_only_foreign_drop(EventTriggerEvent event)
{
	foreach_ptr(const EventTriggerCacheItem, trigger, EventCacheLookup(event))
		if (bms_is_member(CMDTAG_DROP_FOREIGN_TABLE, trigger->tagset) &&
			!bms_is_member(CMDTAG_DROP_TABLE, trigger->tagset))
			return true;
	return false;
}

/* DROP TABLE must not be a way round a trigger on DROP FOREIGN TABLE. */
static void
fire(EventTriggerEvent event, void (*fire_in_core)(Node *), Node *statement)
{
	fire_in_core(statement);
	if (CreateCommandTag(statement) == CMDTAG_DROP_TABLE && awaits_only_foreign_drop(event))
	{
		DropStmt *foreign = copyObjectImpl(statement);

		foreign->removeType = OBJECT_FOREIGN_TABLE;
		fire_in_core((Node *) foreign);
	}
}

void
ced_event_triggers_around(Node *statement, void (*run)(void *arg), void *arg)
{
	volatile bool collects = EventTriggerBeginCompleteQuery();

	PG_TRY();
	{
		fire(EVT_DDLCommandStart, EventTriggerDDLCommandStart, statement);
		run(arg);
		fire(EVT_SQLDrop, EventTriggerSQLDrop, statement);
		fire(EVT_DDLCommandEnd, EventTriggerDDLCommandEnd, statement);
	}
	PG_FINALLY();
	{
		if (collects)
			EventTriggerEndCompleteQuery();
	}
	PG_END_TRY();
	CommandCounterIncrement();
}

/* What core collects about the step goes into a state of its own, which no trigger reads. */
void
ced_event_triggers_hide(PlannedStmt *plan, const char *text)
{
	volatile bool collects = EventTriggerBeginCompleteQuery();

	PG_TRY();
	{
		CommandCounterIncrement();
		ProcessUtility(plan, text, true, PROCESS_UTILITY_SUBCOMMAND, NULL, NULL, None_Receiver,
					   NULL);
		CommandCounterIncrement();
	}
	PG_FINALLY();
	{
		if (collects)
			EventTriggerEndCompleteQuery();
	}
	PG_END_TRY();
}

void
ced_event_triggers_rewrite(const Node *statement, Oid relid)
{
	Node *told = copyObjectImpl(statement);

	Assert(IsA(told, AlterTableStmt) || IsA(told, AlterEnumStmt));

	/* No trigger on this event can name the tag ALTER FOREIGN TABLE. */
	if (IsA(told, AlterTableStmt))
		((AlterTableStmt *) told)->objtype = OBJECT_TABLE;
	EventTriggerTableRewrite(told, relid, AT_REWRITE_COLUMN_REWRITE);
}
