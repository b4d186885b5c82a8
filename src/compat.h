/*
 * compat.h
 *		What ced_fdw needs from the platform, and every test of PostgreSQL's
 *		version.
 */
#ifndef CED_COMPAT_H
#define CED_COMPAT_H

#if PG_VERSION_NUM < 150000
#error "ced_fdw needs PostgreSQL 15 or later"
#endif

#if defined(WORDS_BIGENDIAN) || !defined(HAVE_INT128) || !defined(USE_FLOAT8_BYVAL)
#error "ced_fdw needs a 64-bit, little-endian processor"
#endif

#include "utils/datetime.h"

#if PG_VERSION_NUM >= 160000
#include "varatt.h"

#define ced_find_zone(name) DecodeTimezoneNameToTz(name)
#define ced_keep_transition_value ExecAggCopyTransValue
#define ced_tuplesort_getdatum(state, value, isnull)                                               \
	tuplesort_getdatum(state, true, true, value, isnull, NULL)
#define ced_dead_tuples(stats) ((stats)->dead_tuples)
#define ced_scanned_relids(plan) ((plan)->fs_base_relids)
#define ced_group_clause(root) ((root)->processed_groupClause)
#define ced_set_nulling_joins(placeholder, joins) ((placeholder)->phnullingrels = (joins))
#define ced_outer_join_relid(join) ((int) (join)->ojrelid)
#define ced_add_late_placeholder(root, placeholder, info)                                          \
	((root)->placeholdersFrozen = false, (info) = find_placeholder_info(root, placeholder),        \
	 (root)->placeholdersFrozen = true)
#define ced_adjust_for_partition(root, node, rel)                                                  \
	adjust_appendrel_attrs_multilevel(root, node, rel, (rel)->top_parent)
#define ced_owns_relation(relid) object_ownercheck(RelationRelationId, relid, GetUserId())
#define ced_owns_schema(oid) object_ownercheck(NamespaceRelationId, oid, GetUserId())
#define ced_owns_type(oid) object_ownercheck(TypeRelationId, oid, GetUserId())
#define ced_owns_database(oid) object_ownercheck(DatabaseRelationId, oid, GetUserId())
#define ced_resolve_snapshot_conflict(xid, database)                                               \
	ResolveRecoveryConflictWithSnapshot(xid, false, (RelFileLocator){.dbOid = (database)})
#else
#include "parser/scansup.h"

/* The zone that date_trunc takes a name or an abbreviation for, once it has accepted it. */
static inline pg_tz *
ced_find_zone(const char *name)
{
	pg_tz *zone;
	int offset;
	int type = DecodeTimezoneAbbrev(
		0, downcase_truncate_identifier(name, (int) strlen(name), false), &offset, &zone);

	if (type == TZ || type == DTZ)
		return pg_tzset_offset(-offset);
	return type == DYNTZ ? zone : pg_tzset(name);
}

#define ced_tuplesort_getdatum(state, value, isnull)                                               \
	tuplesort_getdatum(state, true, value, isnull, NULL)
#define ced_dead_tuples(stats) ((stats)->n_dead_tuples)
#define ced_keep_transition_value ExecAggTransReparent
#define ced_scanned_relids(plan) ((plan)->fs_relids)
#define ced_group_clause(root) ((root)->parse->groupClause)
#define ced_set_nulling_joins(placeholder, joins) ((void) (joins))
#define ced_outer_join_relid(join) 0
#define ced_add_late_placeholder(root, placeholder, info)                                          \
	((info) = find_placeholder_info(root, placeholder, true))
#define ced_adjust_for_partition(root, node, rel)                                                  \
	adjust_appendrel_attrs_multilevel(root, node, (rel)->relids, (rel)->top_parent_relids)
#define ced_owns_relation(relid) pg_class_ownercheck(relid, GetUserId())
#define ced_owns_schema(oid) pg_namespace_ownercheck(oid, GetUserId())
#define ced_owns_type(oid) pg_type_ownercheck(oid, GetUserId())
#define ced_owns_database(oid) pg_database_ownercheck(oid, GetUserId())
#define ced_resolve_snapshot_conflict(xid, database)                                               \
	ResolveRecoveryConflictWithSnapshot(xid, (RelFileNode){.dbNode = (database)})
#endif

/* PostgreSQL 17 has these loops over a List.  The outer "for" runs once. */
#if PG_VERSION_NUM < 170000
#define CED_FOREACH(type, item, list, nth)                                                         \
	for (ForEachState item##_at = {(list), 0}; item##_at.i >= 0; item##_at.i = -1)                 \
		for (type item; item##_at.i < list_length(item##_at.l) &&                                  \
						((item) = nth(item##_at.l, item##_at.i), true);                            \
			 item##_at.i++)
#define foreach_ptr(type, item, list) CED_FOREACH(type *, item, list, list_nth)
#define foreach_int(item, list) CED_FOREACH(int, item, list, list_nth_int)
#define foreach_oid(item, list) CED_FOREACH(Oid, item, list, list_nth_oid)
#endif

/* Later versions give the constructors of foreign paths more arguments. */
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"

#define CED_PATH_ROWS(rows) (rows), 0
#define CED_ASCENDING COMPARE_LT
#define ced_merge_descends(join, key) ((join)->mergeReversals[key])
#define ced_pathkey_descends(key) ((key)->pk_cmptype == COMPARE_GT)
#else
#define CED_PATH_ROWS(rows) (rows)
#define CED_ASCENDING BTLessStrategyNumber
#define ced_merge_descends(join, key) ((join)->mergeStrategies[key] == BTGreaterStrategyNumber)
#define ced_pathkey_descends(key) ((key)->pk_strategy == BTGreaterStrategyNumber)
#endif
#if PG_VERSION_NUM >= 170000
#define CED_PATH_PRIVATE(list) NIL, (list)
#else
#define CED_PATH_PRIVATE(list) (list)
#endif

#if PG_VERSION_NUM >= 170000
#define ced_sets_expression(command) ((command)->subtype == AT_SetExpression)
#else
#define ced_sets_expression(command) false
#endif

#if PG_VERSION_NUM >= 180000
#define CED_TRIGGER_OUTCOME NULL, NULL, false
#define ced_returns_old_row(result)                                                                \
	((result)->ri_projectReturning != NULL &&                                                      \
	 ((result)->ri_projectReturning->pi_state.flags & EEO_FLAG_HAS_OLD))
#elif PG_VERSION_NUM >= 160000
#define CED_TRIGGER_OUTCOME NULL, NULL
#define ced_returns_old_row(result) false
#else
#define CED_TRIGGER_OUTCOME NULL
#define ced_returns_old_row(result) false
#endif
#define ced_before_update_triggers(estate, epq, result, old, slot)                                 \
	ExecBRUpdateTriggers(estate, epq, result, NULL, old, slot, CED_TRIGGER_OUTCOME)

/* The rights that a statement needs were part of its range table before PostgreSQL 16. */
#if PG_VERSION_NUM >= 160000
#define CedPermission RTEPermissionInfo
#define ced_permissions(estate) ((estate)->es_rteperminfos)
#else
#define CedPermission RangeTblEntry
#define ced_permissions(estate) ((estate)->es_range_table)
#endif

/* What ExecutorRun() takes after the query */
#if PG_VERSION_NUM >= 180000
#define CED_RUN_PARAMETERS ScanDirection direction, uint64 count
#define CED_RUN_ARGUMENTS direction, count
#else
#define CED_RUN_PARAMETERS ScanDirection direction, uint64 count, bool execute_once
#define CED_RUN_ARGUMENTS direction, count, execute_once
#endif

/* Since PostgreSQL 18, a select list names its group keys instead of spelling them out. */
#if PG_VERSION_NUM >= 180000
#define ced_expand_group_keys(query, node)                                                         \
	((query)->hasGroupRTE ? flatten_group_exprs(NULL, query, node) : (node))
#else
#define ced_expand_group_keys(query, node) (node)
#endif

#if PG_VERSION_NUM >= 160000
#define ced_function_aclcheck(oid)                                                                 \
	object_aclcheck(ProcedureRelationId, oid, GetUserId(), ACL_EXECUTE)
#else
#define ced_function_aclcheck(oid) pg_proc_aclcheck(oid, GetUserId(), ACL_EXECUTE)
#endif

/* The connection limit of a half-dropped database, which has no name before 15.4 */
#define CED_INVALID_DATABASE (-2)

/* What pg_stat_activity calls a wait.  Earlier versions say "Extension" for all. */
#if PG_VERSION_NUM >= 170000
#define ced_wait_event(name) WaitEventExtensionNew(name)
#else
#define ced_wait_event(name) PG_WAIT_EXTENSION
#endif

/* For the stand-ins of server functions in fuzz/shim */
#if PG_VERSION_NUM >= 160000
typedef void CedAppendedBytes;
#define CED_GETDATUM_DIRECTION bool forward, bool copy
#else
typedef char CedAppendedBytes;
#define CED_GETDATUM_DIRECTION bool forward
#endif
#if PG_VERSION_NUM >= 170000
#define CED_DSA_CREATE                                                                             \
	dsa_create_ext(int tranche_id, size_t init_segment_size, size_t max_segment_size)
#else
#define CED_DSA_CREATE dsa_create(int tranche_id)
#endif

#if PG_VERSION_NUM >= 160000
#define ced_make_range(type, lower, upper, empty) make_range(type, lower, upper, empty, NULL)
#else
#define ced_make_range(type, lower, upper, empty) make_range(type, lower, upper, empty)
#endif

/* Since PostgreSQL 18, a NOT NULL constraint may be NOT VALID, and then spares the old rows. */
#if PG_VERSION_NUM >= 180000
#define ced_has_valid_not_null(desc, place)                                                        \
	(TupleDescCompactAttr(desc, place)->attnullability == ATTNULLABLE_VALID)
#define ced_not_null_column(constraint) extractNotNullColumn(constraint)
#else
#define ced_has_valid_not_null(desc, place) (TupleDescAttr(desc, place)->attnotnull)
#define ced_not_null_column(constraint) InvalidAttrNumber
#endif

/* Minor releases have appended this kind, with no macro to test.  Before, it matches nothing. */
#define CED_WCO_VIEW_CONFLICT_CHECK ((WCOKind) (WCO_RLS_MERGE_DELETE_CHECK + 1))

#endif
