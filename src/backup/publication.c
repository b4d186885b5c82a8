/*
 * publication.c
 *		Refuses publications, subscriptions and writes that would leave a subscriber behind.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_publication.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parser.h"
#include "replication/slot.h"
#include "replication/walsender.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "backup/publication.h"
#include "store/table.h"

/* What a subscriber's query reads */
typedef struct Inquiry
{
	bool reads_publications;
	List *names;
} Inquiry;

/* The publications that would have the relation, were it a heap table and no partition */
static List *
publications_of(Oid relid)
{
	return list_concat_unique_oid(
		list_concat_unique_oid(GetRelationPublications(relid),
							   GetSchemaPublications(get_rel_namespace(relid))),
		GetAllTablesPublications());
}

/* The publications that have a table of which this is a partition */
static List *
publications_above(Oid relid)
{
	List *publications = NIL;

	foreach_oid(ancestor, get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL)
		publications = list_concat_unique_oid(publications, publications_of(ancestor));
	return publications;
}

/* Each subscriber has a slot, which does not say what it subscribes to. */
static bool
may_have_subscribers(void)
{
	int slots;
	int active;

	return ReplicationSlotsCountDBSlots(MyDatabaseId, &slots, &active);
}

static void
report_partition(int level, Oid relid, const Publication *publication)
{
	Assert(get_rel_relispartition(relid));
	ereport(
		level, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg("publication \"%s\" cannot send the changes of ced_fdw partition \"%s\"",
			   publication->name, get_rel_name(relid)),
		errdetail("A subscriber would get only a part of table \"%s\".",
				  get_rel_name(get_partition_parent(relid, true))),
		errhint(
			"Publish the heap partitions by name instead of %s, or keep the ced_fdw table detached.",
			publication->alltables ? "all tables" : "their parent"));
}

/* With "only", other publications are left alone. */
static void
check_table(Oid relid, Oid only)
{
	/* pg_dump's scripts turn this off, for what must not stop a restore. */
	bool restoring = !check_function_bodies;
	List *above = publications_above(relid);

	foreach_oid(oid, list_concat_unique_oid(publications_of(relid), above))
	{
		const Publication *publication;

		if (OidIsValid(only) && oid != only)
			continue;
		publication = GetPublication(oid);
		if (list_member_oid(above, publication->oid))
			report_partition(
				(restoring || publication->alltables) && !may_have_subscribers() ? WARNING : ERROR,
				relid, publication);
		else
			ereport(WARNING,
					errmsg("publication \"%s\" leaves out ced_fdw table \"%s\"", publication->name,
						   get_rel_name(relid)),
					errdetail("Logical replication does not send foreign tables."));
	}
}

void
ced_publication_check(const char *name)
{
	Oid publication = get_publication_oid(name, true);

	foreach_oid(relid, OidIsValid(publication) ? ced_all_tables() : NIL)
		check_table(relid, publication);
}

void
ced_publication_check_tables(List *relids)
{
	foreach_oid(relid, relids)
		check_table(relid, InvalidOid);
}

void
ced_publication_check_write(Relation rel)
{
	List *publications;

	if (!rel->rd_rel->relispartition || !XLogLogicalInfoActive() || !may_have_subscribers())
		return;
	publications = publications_above(RelationGetRelid(rel));
	if (publications != NIL)
		report_partition(ERROR, RelationGetRelid(rel), GetPublication(linitial_oid(publications)));
}

static bool
examine(Node *node, Inquiry *inquiry)
{
	const Const *constant = (Const *) node;
	const RangeTblEntry *entry = (RangeTblEntry *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, examine, inquiry, QTW_EXAMINE_RTES_BEFORE);
	if (IsA(node, RangeTblEntry))
	{
		inquiry->reads_publications |=
			entry->relid == PublicationRelationId ||
			(entry->rtekind == RTE_RELATION &&
			 entry->relid == get_relname_relid("pg_publication_tables", PG_CATALOG_NAMESPACE));
		return false;
	}
	if (IsA(node, Const) && constant->consttype == NAMEOID && !constant->constisnull)
		inquiry->names = lappend(inquiry->names, DatumGetName(constant->constvalue));
	return expression_tree_walker(node, examine, inquiry);
}

/* To create or refresh a subscription, a subscriber asks a WAL sender about its publications by
 * name. */
static void
check_subscriber(Query *query)
{
	Inquiry inquiry = {false, NIL};

	examine((Node *) query, &inquiry);
	foreach_ptr(NameData, name, inquiry.reads_publications ? inquiry.names : NIL)
	{
		const Publication *publication = GetPublicationByName(NameStr(*name), true);

		foreach_oid(relid, publication != NULL ? ced_all_tables() : NIL)
			if (list_member_oid(publications_above(relid), publication->oid))
				report_partition(ERROR, relid, publication);
	}
}

static bool
is_ours(const RangeVar *table)
{
	Oid extension = get_extension_oid("ced_fdw", true);

	return table != NULL && OidIsValid(extension) &&
		   getExtensionOfObject(RelationRelationId, RangeVarGetRelid(table, NoLock, true)) ==
			   extension;
}

/*
 * A publication FOR ALL TABLES cannot leave out the tables in schema "ced", whose rows name
 * files and OIDs that mean something else on another server.  A subscriber asks a WAL sender
 * to COPY each table, and is shown these as empty.
 */
void
ced_publication_analyzed(Query *query)
{
	CopyStmt *copy = (CopyStmt *) query->utilityStmt;

	if (am_walsender && query->commandType == CMD_SELECT)
		check_subscriber(query);
	if (am_walsender && copy != NULL && IsA(copy, CopyStmt) && !copy->is_from &&
		is_ours(copy->relation))
	{
		char *nothing =
			psprintf("SELECT * FROM ced.%s WHERE false", quote_identifier(copy->relation->relname));

		copy->query = linitial_node(RawStmt, raw_parser(nothing, RAW_PARSE_DEFAULT))->stmt;
		copy->relation = NULL;
		copy->attlist = NIL;
	}
}
