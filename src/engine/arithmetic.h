/*
 * arithmetic.h
 *		Operations on numbers.
 */
#ifndef CED_ARITHMETIC_H
#define CED_ARITHMETIC_H

#include "engine/computed.h"

extern const CedOperation ced_arithmetic_operation;
extern const CedOperation ced_cast_operation;
extern const CedOperation ced_rank_operation;

#endif
