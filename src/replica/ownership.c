/*
 * ownership.c
 *		Finds out whose an archive is.
 *
 * The best witness is the table that writes it, if this database has that table or a base
 * backup's copy.  Otherwise the archive's description names the owner as of its last commit.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/syscache.h"

#include "replica/ownership.h"
#include "link/endpoint.h"
#include "store/stamp.h"

/* InvalidOid if the table is gone. */
static Oid
owner_of(Oid relid)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Oid owner;

	if (tuple == NULL)
		return InvalidOid;
	owner = ((Form_pg_class) GETSTRUCT(tuple))->relowner;
	ReleaseSysCache(tuple);
	return owner;
}

/* The transaction that last set the options of a table, which the caller has locked. */
static TransactionId
options_set_by(Oid relid)
{
	HeapTuple tuple = SearchSysCacheCopy1(FOREIGNTABLEREL, ObjectIdGetDatum(relid));

	if (tuple == NULL)
		elog(ERROR, "cache lookup failed for foreign table %u", relid);
	return HeapTupleHeaderGetXmin(tuple->t_data);
}

/* Never waits, or another role could hold up the archive by locking a table of its own. */
static bool
had_path_first(Oid relid, const CedTable *table, const char *path)
{
	CedTable *other;
	bool was_first = false;

	if (!ConditionalLockRelationOid(relid, AccessShareLock))
		return false;
	if ((other = ced_table_open(relid, NoLock)) != NULL)
	{
		was_first = other->server == table->server && other->options.sync == CED_SYNC_ARCHIVE &&
					strcmp(ced_shipment_read(other).path, path) == 0 &&
					TransactionIdPrecedes(options_set_by(relid), options_set_by(table->relid));
		ced_table_close(other);
	}
	UnlockRelationOid(relid, AccessShareLock);
	return was_first;
}

CedRefusal
ced_ownership_check_path(const CedTable *table, const char *path)
{
	ListCell *cell;

	foreach(cell, ced_all_tables())
	{
		Oid owner = owner_of(lfirst_oid(cell));

		if (OidIsValid(owner) && !has_privs_of_role(table->rel->rd_rel->relowner, owner) &&
			had_path_first(lfirst_oid(cell), table, path))
			return (CedRefusal){
				ERRCODE_INSUFFICIENT_PRIVILEGE,
				psprintf("a table of role \"%s\" has this path", GetUserNameFromId(owner, false)),
				"Give the table another path."};
	}
	return (CedRefusal){0};
}

static CedRefusal
refusal_unless(bool is_allowed, const char *owner)
{
	if (is_allowed)
		return (CedRefusal){0};
	return (CedRefusal){
		ERRCODE_INSUFFICIENT_PRIVILEGE, psprintf("the archive belongs to role \"%s\"", owner),
		"Give the table another path. Only that role or a superuser can recover the archive, which gives its rows to this table's owner."};
}

static CedRefusal
check_role(Oid role, Oid owner)
{
	return refusal_unless(has_privs_of_role(role, owner), GetUserNameFromId(owner, false));
}

/*
 * A name is the same on a rebuilt gateway, and an OID after a rename.  If they lead to two
 * roles, either the name has been used again or this server is from the same disk image.
 * There is no telling which, so it takes the privileges of both.
 */
static CedRefusal
check_recorded(Oid role, const Ced__Owner *owner)
{
	Oid named = get_role_oid(owner->name, true);
	bool knows_oid = owner->stamp == ced_stamp();

	/* The owner has been dropped, and a new role of that name is another role. */
	if (knows_oid && GetUserNameFromId(owner->oid, true) == NULL)
		return refusal_unless(superuser_arg(role), owner->name);
	if (knows_oid && !has_privs_of_role(role, owner->oid))
		return check_role(role, owner->oid);
	return refusal_unless(OidIsValid(named) ? has_privs_of_role(role, named)
											: knows_oid || superuser_arg(role),
						  owner->name);
}

CedRefusal
ced_ownership_check(Oid role, const CedReplica *target, const CedSurvey *archive)
{
	Oid writer = owner_of(ced_shipment_writer(archive->set.version.epoch));
	Oid server = ced_link_endpoint(target->link)->id.server;

	Assert(archive->set.version.token != 0);
	if (OidIsValid(writer))
		return check_role(role, writer);
	if (archive->owner != NULL)
		return check_recorded(role, archive->owner);

	/* Release 0.2 named no owner.  That leaves whoever controls the login to the cloud. */
	return check_role(role, ced_endpoint_is_own(server, target->owner)
								? target->owner
								: GetForeignServer(server)->owner);
}
