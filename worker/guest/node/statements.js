// Walks a program in the order it runs, and keeps track of what each name is bound to.

const { Expressions } = require("./expressions.js");
const { NONE, Scope, join, member } = require("./names.js");

class Walker extends Expressions {
  functions = [];
  taken = [];

  walk(tree) {
    this.visitBlock(tree.body);
    // A function runs later, and so sees the names that are bound after it. The list grows.
    for (const { scope, node } of this.functions) {
      this.scope = new Scope(scope, true);
      for (const parameter of node.params) {
        this.bind(parameter, NONE, this.scope);
      }
      this.visit(node.body);
    }
    // Another file can use what this one merely imports.
    const used = new Set(this.uses.map((use) => use.name));
    this.uses = this.uses.concat(this.taken.filter((use) => !used.has(use.name)));
  }

  visitBlock(statements) {
    for (const statement of statements) {
      const node = statement.declaration ?? statement;
      if (node.type === "ImportDeclaration") {
        this.hoistImport(node);
      } else if (node.type === "FunctionDeclaration" && node.id) {
        this.scope.declare(node.id.name);
      }
    }
    this.visitAll(statements);
  }

  inNewScope(action) {
    const outer = this.scope;
    this.scope = new Scope(outer, false);
    action();
    this.scope = outer;
  }

  /** Binds a pattern's names: declares them in `scope`, or without one, assigns to them. */
  bind(pattern, meanings, scope) {
    if (pattern?.type === "Identifier") {
      this.bindName(pattern, meanings, scope);
    } else if (pattern?.type === "ObjectPattern") {
      for (const { key, computed, value, argument } of pattern.properties) {
        const taken = key ? member(meanings, this.keysOf(key, computed)) : meanings;
        this.bind(value ?? argument, taken, scope);
      }
    } else if (pattern?.type === "ArrayPattern") {
      for (const element of pattern.elements) {
        this.bind(element, NONE, scope);
      }
    } else if (pattern?.type === "AssignmentPattern") {
      this.bind(pattern.left, join(meanings, this.visit(pattern.right)), scope);
    } else if (pattern?.type === "RestElement") {
      this.bind(pattern.argument, NONE, scope);
    } else {
      this.visit(pattern);
      this.noteUses(meanings, pattern);
    }
  }

  bindName(identifier, meanings, scope) {
    if (scope) {
      scope.declare(identifier.name, meanings);
    } else {
      this.scope.assign(identifier.name, meanings);
    }
    for (const name of meanings.filter((meaning) => /^\w/.test(meaning))) {
      this.taken.push({ name, at: identifier.start });
    }
  }

  hoistImport(node) {
    const modules = this.noteImport([node.source.value], "import", node);
    for (const { local, imported } of node.specifiers) {
      const meanings = imported ? member(modules, this.keysOf(imported, false)) : modules;
      this.bindName(local, meanings, this.scope);
    }
  }

  ImportDeclaration() {}

  ExportAllDeclaration(node) {
    this.noteImport([node.source.value], "import", node);
  }

  ExportNamedDeclaration(node) {
    this.visit(node.declaration);
    const modules = node.source && this.noteImport([node.source.value], "import", node);
    for (const { local } of node.specifiers) {
      this.noteUses(
        modules ? member(modules, this.keysOf(local, false)) : this.resolve(local),
        local,
      );
    }
  }

  VariableDeclaration(node) {
    const scope = node.kind === "var" ? this.scope.functionScope : this.scope;
    for (const { id, init } of node.declarations) {
      this.bind(id, this.resolve(init), scope);
    }
  }

  AssignmentExpression(node) {
    const meanings = this.resolve(node.right);
    this.bind(node.left, meanings);
    return meanings;
  }

  FunctionDeclaration(node) {
    const scope = new Scope(this.scope, false);
    if (node.id) {
      scope.declare(node.id.name);
    }
    this.functions.push({ scope, node });
  }

  FunctionExpression(node) {
    this.FunctionDeclaration(node);
  }

  ArrowFunctionExpression(node) {
    this.FunctionDeclaration(node);
  }

  ClassDeclaration(node) {
    this.visit(node.superClass);
    this.bind(node.id, NONE, this.scope);
    this.visit(node.body);
  }

  ClassExpression(node) {
    this.inNewScope(() => this.ClassDeclaration(node));
  }

  BlockStatement(node) {
    this.inNewScope(() => this.visitBlock(node.body));
  }

  StaticBlock(node) {
    this.functions.push({
      scope: this.scope,
      node: { params: [], body: { ...node, type: "BlockStatement" } },
    });
  }

  ForStatement(node) {
    this.inNewScope(() => this.visitAll([node.init, node.test, node.body, node.update]));
  }

  ForOfStatement(node) {
    this.inNewScope(() => this.visitAll([node.right, node.left, node.body]));
  }

  ForInStatement(node) {
    this.ForOfStatement(node);
  }

  SwitchStatement(node) {
    this.inNewScope(() => this.visitAll([node.discriminant, ...node.cases]));
  }

  TryStatement(node) {
    const wasOptional = this.isOptional;
    // An import in the handler is a fallback, which may never be reached.
    this.isOptional ||= Boolean(node.handler);
    this.visitAll([node.block, node.handler]);
    this.isOptional = wasOptional;
    this.visit(node.finalizer);
  }

  CatchClause(node) {
    this.inNewScope(() => {
      this.bind(node.param, NONE, this.scope);
      this.visit(node.body);
    });
  }
}

module.exports = { Walker };
