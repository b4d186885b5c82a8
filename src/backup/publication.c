/*
 * publication.c
 *		Keeps the tables in schema "ced" out of a subscriber's first copy.
 *
 * A publication FOR ALL TABLES cannot leave them out, and their rows name files
 * and OIDs that mean something else on another server.  A subscriber asks a WAL
 * sender to COPY each table, and is shown these as empty.
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "commands/extension.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "replication/walsender.h"
#include "utils/builtins.h"

#include "backup/publication.h"

static post_parse_analyze_hook_type next_analyze_hook;

static bool
is_ours(const RangeVar *table)
{
	Oid extension = get_extension_oid("ced_fdw", true);

	return table != NULL && OidIsValid(extension) &&
		   getExtensionOfObject(RelationRelationId, RangeVarGetRelid(table, NoLock, true)) ==
			   extension;
}

static void
after_analysis(ParseState *pstate, Query *query, JumbleState *jumble)
{
	CopyStmt *copy = (CopyStmt *) query->utilityStmt;

	if (next_analyze_hook != NULL)
		next_analyze_hook(pstate, query, jumble);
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

void
ced_publication_init(void)
{
	next_analyze_hook = post_parse_analyze_hook;
	post_parse_analyze_hook = after_analysis;
}
