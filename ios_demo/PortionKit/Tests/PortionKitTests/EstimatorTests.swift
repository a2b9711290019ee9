import Foundation
import XCTest

@testable import PortionKit

/// Its mass is the width that it was given, and its map is the left and right pixel of its input's first row.
private struct Scale: Engine {
    var card: Card
    var fixed: [String: [Float]] = [:]
    let runtime = "a test"

    init(
        kind: String = "dish", format: Int = 2, outputs: [(String, [Int])] = [], declared: [[String: Any]]? = nil,
        classes: [String] = []
    ) throws {
        let ports: [[String: Any]] = declared ?? ([("mass_g", [1])] + outputs).map { ["name": $0.0, "shape": $0.1] }
        let inputs: [[String: Any]] = [["name": "image", "shape": [1, 2, 4, 3]], ["name": "frame_width_cm", "shape": [1]]]
        let card: [String: Any] = [
            "format_version": format, "kind": kind, "inputs": inputs, "outputs": ports, "means": ["mass_g": 1],
            "classes": classes, "limits": [String](), "training_data": [String](), "pretrained": [String](),
            "exported": ["precision": "w8"],
        ]
        self.card = try Card(json: JSONSerialization.data(withJSONObject: card))
    }

    func decode(_ file: Data) throws -> Photo { grey(Array(file), width: 4) }

    func run(rgb: [UInt8], frameWidthCm: Float) throws -> [String: [Float]] {
        let all = fixed.merging(["mass_g": [frameWidthCm], "mass_map": [Float(rgb[0]), Float(rgb[9])]]) { given, _ in given }
        return all.filter { name, _ in card.outputs.contains { $0.name == name } }
    }
}

final class EstimatorTests: XCTestCase {
    private let square = grey([9, 9, 9, 9], width: 2)

    private func estimate(_ engine: Scale, _ photo: Photo, width: Float = 0) async throws -> Estimate? {
        let answer = try await PortionEstimator(engine: engine).estimate(photo, frameWidthCm: width)
        if case .estimate(let estimate) = answer { return estimate }
        return nil
    }

    private func assertFails(_ cause: String, _ work: () async throws -> Any?) async {
        do {
            _ = try await work()
            XCTFail("Nothing was thrown for: \(cause)")
        } catch {
            XCTAssertTrue(error.localizedDescription.contains(cause), error.localizedDescription)
        }
    }

    func testAPlainModelHasOnlyAmountsAndItsWidthSpansTheBars() async throws {
        let found = try await estimate(Scale(), square, width: 30)
        XCTAssertEqual(found?.amounts, [Amount(name: "mass_g", value: 60, interval: nil, unit: "g")])
        XCTAssertNil(found?.food)
        XCTAssertNil(found?.heat)
    }

    func testIntervalsClassesAndRefusal() async throws {
        let outputs = [("class_scores", [1, 2]), ("mass_g_low", [1]), ("mass_g_high", [1]), ("refusal", [1])]
        var engine = try Scale(outputs: outputs, classes: ["peas", "**rice**"])
        engine.fixed = ["class_scores": [0.2, 0.8], "mass_g_low": [3], "mass_g_high": [7], "refusal": [0]]
        let found = try await estimate(engine, square)
        XCTAssertEqual(found?["mass_g"]?.interval, 3...7)
        XCTAssertEqual(found?.food, "**rice**")
        engine.fixed["refusal"] = [0.1]
        let refused = try await estimate(engine, square)
        XCTAssertNil(refused)
    }

    func testAnOutputIsReadByItsKindAndNotByItsName() async throws {
        let declared: [[String: Any]] = [
            ["name": "most", "shape": [1], "kind": "upper_bound", "of": "salt"],
            ["name": "salt", "shape": [1], "kind": "amount", "unit": "mg", "of": NSNull()],
            ["name": "least", "shape": [1], "kind": "lower_bound", "of": "salt"],
            ["name": "where", "shape": [1, 2, 1], "kind": "amount_map", "of": "salt"],
            ["name": "doubt", "shape": [1], "kind": "refusal"],
            ["name": "refusal", "shape": [1], "kind": "one that apps do not show"],
        ]
        var engine = try Scale(format: 3, declared: declared)
        engine.fixed = ["salt": [5], "least": [3], "most": [7], "where": [0, 5], "doubt": [-1], "refusal": [1]]
        let found = try await estimate(engine, square)
        XCTAssertEqual(found?.amounts, [Amount(name: "salt", value: 5, interval: 3...7, unit: "mg")])
        XCTAssertEqual([found?.heat?.rgba[3], found?.heat?.rgba.last], [0, 140])
        engine.fixed["doubt"] = [1]
        let refused = try await estimate(engine, square)
        XCTAssertNil(refused)
    }

    func testTheHeatLiesOverTheFoodOfAPortrait() async throws {
        let foodAtTheTop = grey([200, 200, 0, 0, 0, 0, 0, 0], width: 2)
        let found = try await estimate(Scale(outputs: [("mass_map", [1, 1, 2])]), foodAtTheTop)
        let heat = try XCTUnwrap(found?.heat)
        XCTAssertEqual(heat.size, PixelSize(width: 64, height: 128))
        XCTAssertEqual([heat.rgba[3], heat.rgba.last], [140, 0])
    }

    func testFaultsNameTheirCause() async throws {
        await assertFails("kind \"foods\"") { try Scale(kind: "foods") }
        await assertFails("newer than this app") { try Scale(format: 4) }
        await assertFails("from 5 to 200") { try await estimate(Scale(), square, width: 0.3) }
        await assertFails("outputs that its card lists") { try await estimate(Scale(outputs: [("refusal", [1])]), square) }
        var broken = try Scale()
        broken.fixed = ["mass_g": [.nan]]
        await assertFails("not a finite number") { try await estimate(broken, square) }
    }

    func testTheSelfTestFailsOnTheAnswerOrThePixelsThatDiffer() async throws {
        let folder = FileManager.default.temporaryDirectory.appendingPathComponent(UUID().uuidString)
        try FileManager.default.createDirectory(at: folder, withIntermediateDirectories: true)
        defer { try? FileManager.default.removeItem(at: folder) }
        let cases: [(Int, UInt8, [String])] = [(41, 52, []), (42, 50, ["mass_g"]), (40, 53, ["pixels"])]
        for (mass, level, failing) in cases {
            let expected = """
                {"sha256": "", "frame_width_cm": 40, "pixel_tolerance": 2,
                 "outputs": [{"name": "mass_g", "values": [\(mass)], "tolerance": 1}]}
                """
            try Data(expected.utf8).write(to: folder.appendingPathComponent("self_test.json"))
            try Data(repeating: 50, count: 8).write(to: folder.appendingPathComponent("self_test.jpg"))
            try Data(repeating: level, count: 24).write(to: folder.appendingPathComponent("self_test.bin"))
            let test = try await PortionEstimator(engine: Scale()).selfTest(folder: folder)
            XCTAssertEqual(test.checks.filter { !$0.passed }.map(\.name), failing)
            XCTAssertEqual(test.passed, failing.isEmpty)
        }
    }
}
