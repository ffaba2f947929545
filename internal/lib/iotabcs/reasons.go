package iotabcs

const moveAbort = "MoveAbort"

// These have the names of IOTA's enums, in the order that BCS numbers them.
var failures = []reason{
	{name: "InsufficientGas"},
	{name: "InvalidGasObject"},
	{name: "InvariantViolation"},
	{name: "FeatureNotYetSupported"},
	{"MoveObjectTooBig", []field{{"object_size", showU64}, {"max_object_size", showU64}}},
	{"MovePackageTooBig", []field{{"object_size", showU64}, {"max_object_size", showU64}}},
	{"CircularObjectOwnership", []field{{"object", showAddress}}},
	{name: "InsufficientCoinBalance"},
	{name: "CoinBalanceOverflow"},
	{name: "PublishErrorNonZeroAddress"},
	{name: "IotaMoveVerificationError"},
	{"MovePrimitiveRuntimeError", []field{{"location", showLocation}}},
	{name: moveAbort},
	{name: "VMVerificationOrDeserializationError"},
	{name: "VMInvariantViolation"},
	{name: "FunctionNotFound"},
	{name: "ArityMismatch"},
	{name: "TypeArityMismatch"},
	{name: "NonEntryFunctionInvoked"},
	{"CommandArgumentError", []field{{"arg_idx", showU16}, {"kind", showReason(argumentFailures)}}},
	{"TypeArgumentError", []field{{"argument_idx", showU16}, {"kind", showReason(typeFailures)}}},
	{"UnusedValueWithoutDrop", []field{{"result_idx", showU16}, {"secondary_idx", showU16}}},
	{"InvalidPublicFunctionReturnType", []field{{"idx", showU16}}},
	{name: "InvalidTransferObject"},
	{"EffectsTooLarge", []field{{"current_size", showU64}, {"max_size", showU64}}},
	{name: "PublishUpgradeMissingDependency"},
	{name: "PublishUpgradeDependencyDowngrade"},
	{"PackageUpgradeError", []field{{"upgrade_error", showReason(upgradeFailures)}}},
	{"WrittenObjectsTooLarge", []field{{"current_size", showU64}, {"max_size", showU64}}},
	{name: "CertificateDenied"},
	{name: "IotaMoveVerificationTimeout"},
	{name: "SharedObjectOperationNotAllowed"},
	{name: "InputObjectDeleted"},
	{"ExecutionCancelledDueToSharedObjectCongestion", []field{{"congested_objects", showAddresses}}},
	{"AddressDeniedForCoin", []field{{"address", showAddress}, {"coin_type", (*decoder).text}}},
	{"CoinTypeGlobalPause", []field{{"coin_type", (*decoder).text}}},
	{name: "ExecutionCancelledDueToRandomnessUnavailable"},
	{"ExecutionCancelledDueToSharedObjectCongestionV2", []field{{"congested_objects", showAddresses}, {"suggested_gas_price", showU64}}},
	{name: "InvalidLinkage"},
}

var argumentFailures = []reason{
	{name: "TypeMismatch"},
	{name: "InvalidBCSBytes"},
	{name: "InvalidUsageOfPureArg"},
	{name: "InvalidArgumentToPrivateEntryFunction"},
	{"IndexOutOfBounds", []field{{"idx", showU16}}},
	{"SecondaryIndexOutOfBounds", []field{{"result_idx", showU16}, {"secondary_idx", showU16}}},
	{"InvalidResultArity", []field{{"result_idx", showU16}}},
	{name: "InvalidGasCoinUsage"},
	{name: "InvalidValueUsage"},
	{name: "InvalidObjectByValue"},
	{name: "InvalidObjectByMutRef"},
	{name: "SharedObjectOperationNotAllowed"},
}

var typeFailures = []reason{
	{name: "TypeNotFound"},
	{name: "ConstraintNotSatisfied"},
}

var upgradeFailures = []reason{
	{"UnableToFetchPackage", []field{{"package_id", showAddress}}},
	{"NotAPackage", []field{{"object_id", showAddress}}},
	{name: "IncompatibleUpgrade"},
	{"DigestDoesNotMatch", []field{{"digest", showBytes}}},
	{"UnknownUpgradePolicy", []field{{"policy", showU8}}},
	{"PackageIDDoesNotMatch", []field{{"package_id", showAddress}, {"ticket_id", showAddress}}},
}
