/*
 * databases.h
 *		Commands that concern a whole database's files or workers.
 */
#ifndef CED_DATABASES_H
#define CED_DATABASES_H

#include "nodes/nodes.h"

/* Call before any utility statement. */
extern void ced_databases_before(const Node *statement);

/* Call from within CREATE DATABASE, once nobody can be connected to the template. */
extern void ced_databases_check_template(const Node *statement);

#endif
