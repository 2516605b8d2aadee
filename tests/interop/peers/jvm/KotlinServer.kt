// A server on the Kotlin SDK. See ../README.md.
@file:JvmName("KotlinServer")

import io.ktor.server.application.install
import io.ktor.server.cio.CIO
import io.ktor.server.engine.embeddedServer
import io.ktor.server.routing.routing
import io.ktor.server.sse.SSE
import io.modelcontextprotocol.kotlin.sdk.server.*
import io.modelcontextprotocol.kotlin.sdk.types.*
import kotlinx.coroutines.Job
import kotlinx.coroutines.awaitCancellation
import kotlinx.io.asSink
import kotlinx.io.asSource
import kotlinx.io.buffered
import kotlinx.serialization.json.*

fun build(): Server {
    val capabilities = ServerCapabilities(tools = ServerCapabilities.Tools())
    val server = Server(Implementation("kotlin", "1.0.0"), ServerOptions(capabilities))
    val names = listOf("a", "b")
    val terms = buildJsonObject { names.forEach { putJsonObject(it) { put("type", "integer") } } }
    // The SDK does not check arguments against the schema, so a wrong type throws here.
    server.addTool("add", "", ToolSchema(properties = terms, required = names)) { call ->
        CallToolResult(listOf(TextContent(names.sumOf { call.arguments!!.getValue(it).jsonPrimitive.int }.toString())))
    }
    server.addTool("crash", "") { error("the disk is full") }
    return server
}

suspend fun main(arguments: Array<String>) {
    if (arguments[0] == "stdio") {
        val closed = Job()
        val transport = StdioServerTransport(System.`in`.asSource().buffered(), System.out.asSink().buffered()) {}
        build().createSession(transport).onClose { closed.complete() }
        return closed.join()
    }
    val http = embeddedServer(CIO, host = "127.0.0.1", port = 0) {
        if (arguments[0] == "sse") {
            install(SSE)
            routing { mcp("/sse") { build() } }
        } else {
            mcpStreamableHttp { build() }
        }
    }
    System.err.println("Serving http://127.0.0.1:${http.start().engine.resolvedConnectors().first().port}")
    awaitCancellation()
}
