//===- TileAttrs.td - Attributes of the tile dialect ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef VORTEX_DIALECT_TILE_IR_TILEATTRS_TD
#define VORTEX_DIALECT_TILE_IR_TILEATTRS_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "vortex/Dialect/Tile/IR/TileDialect.td"
include "vortex/Dialect/Tile/IR/TileEnums.td"
include "vortex/Dialect/Vortex/IR/VortexAttrs.td"

class Tile_EnumAttr<EnumInfo info, string name>
    : EnumAttr<Tile_Dialect, info, name> {
  let cppNamespace = Tile_Dialect.cppNamespace;
}

def Tile_FaultAttr : Tile_EnumAttr<Tile_Fault, "fault">;
def Tile_FormatAttr : Tile_EnumAttr<Vortex_Format, "format">;

class Tile_Attr<string name, string attrMnemonic> : AttrDef<Tile_Dialect, name> {
  let mnemonic = attrMnemonic;
  let assemblyFormat = "`<` struct(params) `>`";
}

def Tile_ParameterAttr : Tile_Attr<"Parameter", "parameter"> {
  let summary = "An argument or result, with the type that the user gave it";
  let description = [{
    A dense tensor or memref has a `shape`, which gives each of its axes in the
    function's size symbols, with sums, products and divisions by constants. Axes
    that must agree share a symbol, static ones too, and each symbol is the plain
    size of an axis of some argument. A tensor without a shape holds slots. A
    scalar has a shape only if it is a number of K partitions, and then gives the
    one symbol in it.

    ```mlir
    #tile.parameter<"x", read, tensor<?x72xbf16>, affine_map<()[s0] -> (s0, 72)>>
    ```
  }];
  let parameters = (ins "::mlir::StringAttr":$name, EnumParameter<Tile_Access>:$access,
                        "::mlir::Type":$declared,
                        OptionalParameter<"::mlir::AffineMapAttr">:$shape);
  let assemblyFormat = "`<` $name `,` $access `,` $declared (`,` $shape^)? `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    bool isScalar() const { return getDeclared().isIntOrIndexOrFloat(); }

    /// How many arguments of the planned function stand for this one.
    unsigned getNumArguments() const {
      return ::llvm::isa<PageTableType>(getDeclared()) ? 3 : 1;
    }

    /// The same facts as the runtime takes them, but for a dense shape.
    ::vortex::abi::Parameter toABI() const;
  }];
}

def Tile_TableAttr : Tile_Attr<"Table", "table"> {
  let summary = "A table that a function works over, and its source";
  let description = [{
    A selection has the `per_row` and `share` of its `tile.alloc_table`, and the
    `parameter` and `kv_heads` of its root. Its arrays are those of parameter
    `result`, or else three arguments after the scratch.
  }];
  let parameters = (ins "int64_t":$parameter, "int64_t":$page_size,
                        DefaultValuedParameter<"int64_t", "0">:$kv_heads,
                        DefaultValuedParameter<"int64_t", "-1">:$per_row,
                        DefaultValuedParameter<"int64_t", "0">:$share,
                        DefaultValuedParameter<"int64_t", "-1">:$result);
  let extraClassDeclaration = [{
    bool hasOwnArrays() const { return getPerRow() >= 0 && getResult() < 0; }
  }];
}

def Tile_UseAttr : Tile_Attr<"Use", "use"> {
  let summary = "Says that a parameter is addressed through a table";
  let parameters = (ins "int64_t":$parameter, "int64_t":$table);
}

def Tile_ExtentAttr : Tile_Attr<"Extent", "extent"> {
  let summary = "A number of tiles, in terms of a table and the device";
  let description = [{
    Stands for `fixed + per_row * rows + per_position * positions +
    per_processor * processors`, where the positions are the table's capacity.

    ```mlir
    #tile.extent<per_row = 1, per_processor = 16>
    ```
  }];
  let parameters = (ins DefaultValuedParameter<"int64_t", "0">:$fixed,
                        DefaultValuedParameter<"int64_t", "0">:$per_row,
                        DefaultValuedParameter<"int64_t", "0">:$per_position,
                        DefaultValuedParameter<"int64_t", "0">:$per_processor);
  let genVerifyDecl = 1;
}

def Tile_TemporaryAttr : Tile_Attr<"Temporary", "temporary"> {
  let summary = "A part of the workspace, sized by a table";
  let parameters = (ins "int64_t":$table, "ExtentAttr":$extent, "int64_t":$tile_bytes);
}

def Tile_ScratchAttr : Tile_Attr<"Scratch", "scratch"> {
  let summary = "A dense temporary, which the runtime places in the workspace";
  let description = [{
    The function takes it as an argument of type `buffer`, after the parameters
    and before the workspace. It is aligned to 256 bytes, and its contents are
    undefined on entry, unless it is a constant. `shape` is as for a parameter.
  }];
  let parameters = (ins "::mlir::MemRefType":$buffer, "::mlir::AffineMapAttr":$shape,
                        OptionalParameter<"::mlir::DenseElementsAttr">:$contents);
  let assemblyFormat = "`<` qualified($buffer) `,` $shape (`,` $contents^)? `>`";
  let genVerifyDecl = 1;
}

def Tile_ConditionAttr : Tile_Attr<"Condition", "condition"> {
  let summary = "Two sizes that the runtime checks to be equal";
  let description = [{
    They are the results of `sizes`, in the symbols of the parameters' shapes.
    `line` is that of the op which needs them equal, or zero.
  }];
  let parameters = (ins "::mlir::AffineMapAttr":$sizes, "unsigned":$line);
  let assemblyFormat = "`<` $sizes `,` `line` $line `>`";
  let genVerifyDecl = 1;
}

def Tile_SignatureAttr : Tile_Attr<"Signature", "signature"> {
  let summary = "What the runtime must know about a function";
  let description = [{
    Stands on a function, under the name `tile.signature`, once its arguments
    are plain buffers. It mirrors `abi::Function`.
  }];
  let parameters = (ins
    OptionalArrayRefParameter<"ParameterAttr">:$parameters,
    OptionalArrayRefParameter<"TableAttr">:$tables,
    OptionalArrayRefParameter<"UseAttr">:$uses,
    OptionalArrayRefParameter<"TemporaryAttr">:$temporaries,
    OptionalArrayRefParameter<"ScratchAttr">:$scratch,
    OptionalArrayRefParameter<"ConditionAttr">:$conditions);
  let assemblyFormat = [{
    `<` `parameters` `=` `[` (`]`) : ($parameters^ `]`)?
    (`tables` `=` `[` $tables^ `]`)? (`uses` `=` `[` $uses^ `]`)?
    (`temporaries` `=` `[` $temporaries^ `]`)?
    (`scratch` `=` `[` $scratch^ `]`)?
    (`conditions` `=` `[` $conditions^ `]`)? `>`
  }];
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    static constexpr ::llvm::StringLiteral kAttrName = "tile.signature";

    /// One more than the highest size symbol that a shape uses.
    int64_t getNumSymbols() const;
  }];
}

#endif // VORTEX_DIALECT_TILE_IR_TILEATTRS_TD
